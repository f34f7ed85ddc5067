/* Causal attention with an online softmax, all in F32.
 *
 * The query heads that share a KV head are folded into the rows: query `i` of a segment is head `i % group` of its
 * token `i / group`. A work-group takes TILE consecutive queries, so decode reads a KV head once for its group, and
 * prefill once for several tokens. For each block of positions, a work-item first scores four positions, and then sums
 * four elements of the values. Either way it holds TILE vectors, and each vector that it loads meets all of them. */
#include "cached.cl"
#include "soft_cap.cl"

#define EACH_QUERY _Pragma("unroll") for (uint i = 0; i < TILE; i++)

/* What a work-group sees of the cache. Its runs of four positions start at most one ring after its first. */
typedef struct {
    uint window;
    uint ring;
    uint lap; /* The multiple of the ring at or before its first position. */
} view;

static inline uint row_of(view v, uint position) {
    const uint row = position - v.lap;
    return row < v.ring ? row : row - v.ring;
}

/* A later position wraps around, to more than any window. */
static inline bool sees(view v, uint own, uint other) {
    return own - other < v.window;
}

/* Adds the products of the queries with four neighbouring keys. */
static inline void score(const __global float *queries, const uint *starts, const __global cached *keys, uint depth,
                         float4 *scores) {
    for (uint index = 0; index < depth; index += 4, keys += 4 * DNK_CL_PAGE) {
        const float4 a = load_cached(keys);
        const float4 b = load_cached(keys + DNK_CL_PAGE);
        const float4 c = load_cached(keys + 2 * DNK_CL_PAGE);
        const float4 d = load_cached(keys + 3 * DNK_CL_PAGE);
        EACH_QUERY {
            const float4 query = *(const __global float4 *)(queries + starts[i] + index);
            scores[i] = scores[i] + query.x * a + query.y * b + query.z * c + query.w * d;
        }
    }
}

/* The scores of the four positions from `first` on, as a query at `position` sees them. */
static inline float4 as_seen(view v, float4 s, uint first, uint position, float cap) {
    if (cap > 0) s = (float4)(capped(s.x, cap), capped(s.y, cap), capped(s.z, cap), capped(s.w, cap));
    return (float4)(sees(v, position, first) ? s.x : -INFINITY, sees(v, position, first + 1) ? s.y : -INFINITY,
                    sees(v, position, first + 2) ? s.z : -INFINITY, sees(v, position, first + 3) ? s.w : -INFINITY);
}

/* Adds the weighted values of the runs of four positions that start at `from`, and every `stride` after, in a block.
 * A position that a query does not see is left out rather than weighed by 0, since it may hold a NaN. */
static inline void mix_values(const __local float4 *weights, const __global cached *values, uint heads, uint depth,
                              view v, const uint *positions, uint block, uint from, uint stride, float4 *sums) {
    const uint end = min(block + DNK_CL_BLOCK, positions[TILE - 1] + 1);
    for (uint first = block + from; first < end; first += stride) {
        const uint row = row_of(v, first);
        const __global cached *run = values + dnk_cl_page_start(heads, depth, 0, row) + row % DNK_CL_PAGE * depth;
        const __local float4 *weight = weights + (first - block) / 4;
        if (first + 3 <= positions[0] && sees(v, positions[TILE - 1], first)) {
            const float4 a = load_cached(run);
            const float4 b = load_cached(run + depth);
            const float4 c = load_cached(run + 2 * depth);
            const float4 d = load_cached(run + 3 * depth);
            EACH_QUERY {
                const float4 w = weight[i * DNK_CL_LANES];
                sums[i] = sums[i] + w.x * a + w.y * b + w.z * c + w.w * d;
            }
            continue;
        }
        for (uint j = 0; j < min(4U, end - first); j++) {
            const float4 value = load_cached(run + j * depth);
            EACH_QUERY {
                const float w = ((const __local float *)(weight + i * DNK_CL_LANES))[j];
                if (sees(v, positions[i], first + j)) sums[i] += w * value;
            }
        }
    }
}

/* Axis 0 is the tiles of queries. Axis 1 is the KV heads, once for each slice of 256 elements of a head. Axis 2 is the
 * splits; if there are several, each query and split leaves in `partials` its sums, its top score and its total. */
__kernel __attribute__((reqd_work_group_size(DNK_CL_LANES, 1, 1), vec_type_hint(float4))) void
attention(const __global dnk_cl_step *step, const __global float *queries, const __global cached *keys,
          uint keys_offset, const __global cached *values, uint values_offset, __global float *partials,
          __global float *out, uint out_offset, uint heads, uint group, uint size, uint most_splits, uint window,
          uint ring, float cap) {
    __local float4 weights[TILE * DNK_CL_LANES];
    __local float peaks[TILE * DNK_CL_LANES];
    __local float tops[TILE], fades[TILE], totals[TILE];

    const dnk_cl_segment segment = dnk_segment(step);
    const uint splits = dnk_cl_splits(most_splits, segment.count, segment.position, window);
    const uint split = dnk_segment_item();
    const uint lane = get_local_id(0);
    const uint head = (uint)get_global_id(1) % heads;
    const uint slice = (uint)get_global_id(1) / heads * 4 * DNK_CL_LANES;
    const uint depth = dnk_cl_head_depth(size);
    const uint first_query = dnk_group_id(0) * TILE;
    const uint query_count = min((uint)TILE, segment.count * group - first_query);
    /* Where a slice has fewer vectors than there are lanes, the lanes form teams, which share out the positions. */
    const uint columns = min((uint)DNK_CL_LANES, (depth - slice) / 4);
    const uint teams = DNK_CL_LANES / columns;
    keys += keys_offset;
    values += values_offset + head * DNK_CL_PAGE * depth + slice + lane % columns * 4;

    uint positions[TILE];
    uint starts[TILE];
    float4 sums[TILE];
    EACH_QUERY {
        const uint query = first_query + min(i, query_count - 1); /* A short tile repeats its last. */
        positions[i] = segment.position + query / group;
        starts[i] = ((query / group * heads + head) * group + query % group) * depth;
        sums[i] = 0;
    }
    const uint last = segment.position + (first_query + query_count - 1) / group;
    const uint start = (positions[0] + 1 - min(positions[0] + 1, window)) / 4 * 4;
    const view v = {window, ring, start / ring * ring};
    /* Lane i keeps the softmax of query i. The top is finite, in case a split holds nothing that the query sees. */
    float top = -FLT_MAX;
    float total = 0;

    for (uint block = start + split * DNK_CL_BLOCK; block <= last; block += splits * DNK_CL_BLOCK) {
        const uint first = block + 4 * lane;
        const uint busy = min((uint)DNK_CL_LANES, (last - block) / 4 + 1);
        float4 scores[TILE];
        EACH_QUERY scores[i] = 0;
        if (lane < busy) {
            const uint row = row_of(v, first);
            score(queries, starts, keys + dnk_cl_page_start(heads, depth, head, row) + row % DNK_CL_PAGE, depth,
                  scores);
            EACH_QUERY {
                scores[i] = as_seen(v, scores[i], first, positions[i], cap);
                peaks[lane * TILE + i] = fmax(fmax(scores[i].x, scores[i].y), fmax(scores[i].z, scores[i].w));
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        if (lane < TILE) {
            const float before = top;
            for (uint j = 0; j < busy; j++) top = fmax(top, peaks[j * TILE + lane]);
            tops[lane] = top;
            fades[lane] = exp(before - top);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        if (lane < busy) EACH_QUERY weights[i * DNK_CL_LANES + lane] = exp(scores[i] - tops[i]);
        barrier(CLK_LOCAL_MEM_FENCE);

        if (lane < TILE) {
            float4 sum = 0;
            for (uint j = 0; j < busy; j++) sum += weights[lane * DNK_CL_LANES + j];
            total = total * fades[lane] + (sum.x + sum.y + sum.z + sum.w);
        }
        if (lane < teams * columns) {
            EACH_QUERY sums[i] *= fades[i];
            mix_values(weights, values, heads, depth, v, positions, block, lane / columns * 4, teams * 4, sums);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    EACH_QUERY weights[i * DNK_CL_LANES + lane] = sums[i];
    if (lane < TILE) {
        tops[lane] = top;
        totals[lane] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint width = min(4 * columns, size - slice);
    for (uint item = lane; item < query_count * width; item += DNK_CL_LANES) {
        const uint i = item / width;
        const uint element = item % width;
        const __local float *parts = (const __local float *)(weights + i * DNK_CL_LANES) + element;
        float sum = 0;
        for (uint team = 0; team < teams; team++) sum += parts[team * columns * 4];

        const uint query = first_query + i;
        const uint place = (query / group * heads + head) * group + query % group;
        if (splits == 1) {
            out[out_offset + (segment.first * heads * group + place) * size + slice + element] = sum / totals[i];
            continue;
        }
        __global float *record = partials + (place * splits + split) * (size + 2);
        record[slice + element] = sum;
        if (slice + element == 0) {
            record[size] = tops[i];
            record[size + 1] = totals[i];
        }
    }
}
