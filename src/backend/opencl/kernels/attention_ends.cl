/* What comes before and after attention.cl. */
#include "cached.cl"
#include "turn.cl"

/* Writes a segment's keys and values into the cache, and its queries, times the scale, as [rows][query heads][depth].
 * Axis 0 is the elements of a row's queries and then of its keys; axis 1 is the rows. */
__kernel void attention_append(const __global dnk_cl_step *step, const __global float *q, uint q_offset,
                               const __global float *k, uint k_offset, const __global float *v, uint v_offset,
                               const __global float *cosines, uint cosines_offset, const __global float *sines,
                               uint sines_offset, __global cached *keys, uint keys_offset, __global cached *values,
                               uint values_offset, __global float *queries, uint heads, uint group, uint size,
                               uint pairs, uint interleaved, float scale, uint ring) {
    const dnk_cl_segment segment = dnk_segment(step);
    const uint depth = dnk_cl_head_depth(size);
    const uint index = (uint)get_global_id(0) % depth;
    const uint token = get_global_id(1);
    const uint row = segment.first + token;
    uint head = (uint)get_global_id(0) / depth;
    cosines += cosines_offset + row * pairs;
    sines += sines_offset + row * pairs;

    if (head < heads * group) {
        q += q_offset + (row * heads * group + head) * size;
        queries[(token * heads * group + head) * depth + index] =
            index < size ? turned(q, index, cosines, sines, pairs, interleaved) * scale : 0;
        return;
    }
    head -= heads * group;
    if (head >= heads) return;
    const uint position = segment.position + token;
    const uint page = dnk_cl_page_start(heads, depth, head, position % ring);
    const uint source = (row * heads + head) * size;
    const float key = index < size ? turned(k + k_offset + source, index, cosines, sines, pairs, interleaved) : 0;
    const float value = index < size ? v[v_offset + source + index] : 0;
    keys += keys_offset + page + index * DNK_CL_PAGE + position % DNK_CL_PAGE;
    store_cached(key, keys);
    /* Keys are read four at a time. The last token completes its four, so that no memory is read unwritten. Once the
     * ring has wrapped, those rows hold older positions. */
    const bool completes = token == segment.count - 1 && position < ring;
    for (uint i = 1; completes && (position + i) % 4 != 0; i++) store_cached(0, keys + i);
    store_cached(value, values + values_offset + page + position % DNK_CL_PAGE * depth + index);
}

/* Joins the splits of a segment's positions. Axis 0 is the elements of a row; axis 1 is the rows. */
__kernel void attention_merge(const __global dnk_cl_step *step, const __global float *partials, __global float *out,
                              uint out_offset, uint query_heads, uint size, uint most_splits, uint window) {
    const dnk_cl_segment segment = dnk_segment(step);
    const uint element = get_global_id(0);
    const uint token = get_global_id(1);
    if (element >= query_heads * size) return;
    const uint splits = dnk_cl_splits(most_splits, segment.count, segment.position, window);
    const uint record = size + 2;
    partials += (token * query_heads + element / size) * splits * record;

    float top = -FLT_MAX;
    for (uint split = 0; split < splits; split++) top = fmax(top, partials[split * record + size]);
    float sum = 0;
    float total = 0;
    for (uint split = 0; split < splits; split++) {
        const float fade = exp(partials[split * record + size] - top);
        sum += fade * partials[split * record + element % size];
        total += fade * partials[split * record + size + 1];
    }
    out[out_offset + (segment.first + token) * query_heads * size + element] = sum / total;
}
