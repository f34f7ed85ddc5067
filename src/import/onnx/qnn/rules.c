/* Why the HTP refuses a node, or computes it wrongly. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/size.h"
#include "import/onnx/qnn/survey.h"
#include "ops/element.h"
#include "ops/infer.h"

static void blame(dnk_verdict *v, const char *remedy, const char *format, ...) DNK_PRINTF(3);

static void blame(dnk_verdict *v, const char *remedy, const char *format, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dnk_buffer_printf(&v->cause, "%s%s", v->cause_count++ ? "; " : "", text);
    if (strstr(dnk_buffer_str(&v->remedy).data, remedy)) return;
    dnk_buffer_printf(&v->remedy, "%s%s", v->remedy.size ? "; " : "", remedy);
}

static bool is(const dnk_verdict *v, const char *op_type) {
    return strcmp(v->call->node->op_type, op_type) == 0;
}

/* NULL if the input is absent, or its type is not known. */
static const dnk_value *known_input(const dnk_verdict *v, size_t index) {
    return index < v->call->input_count && !v->inputs[index].is_opaque ? v->call->inputs[index] : NULL;
}

static const dnk_onnx_attribute *attribute(const dnk_verdict *v, const char *name) {
    for (size_t i = 0; i < v->call->attribute_count; i++) {
        if (strcmp(v->call->attributes[i].name, name) == 0) return &v->call->attributes[i];
    }
    return NULL;
}

static int64_t integer(const dnk_verdict *v, const char *name, int64_t fallback) {
    return attribute(v, name) ? attribute(v, name)->integer : fallback;
}

/* ---- Any op ---- */

static void judge_missing(dnk_verdict *v) {
    static const struct {
        const char *op_type, *excuse;
    } fused[] = {{"Erf", "Add Mul"}, {"DynamicQuantizeLinear", "MatMulInteger Cast Mul"}};
    const dnk_onnx_node *node = v->call->node;
    /* The verdict on the first node of the pattern stands for this one too. */
    if (is(v, "MatMulInteger") && v->call->input_count > 0 && v->inputs[0].suspect) return;
    if (is(v, "Unique") || is(v, "Compress")) {
        blame(v, "keep a fixed size, and mask what is not wanted", "the size of its result depends on the data");
        return;
    }
    blame(v, "spell it in other ops, or run it outside the graph", "the HTP has no op %.60s%s%.60s", node->domain,
          node->domain[0] ? "." : "", node->op_type);
    for (size_t i = 0; i < DNK_COUNT_OF(fused); i++) {
        if (is(v, fused[i].op_type)) v->excuse = fused[i].excuse;
    }
}

static void judge_parameters(dnk_verdict *v, const dnk_qnn_op *op) {
    if (is(v, "Reshape") && v->size_is_declared) return; /* The provider believes the declaration. */
    const char *role = op->roles;
    for (size_t i = 0; op->constants >> i && i < v->call->input_count; i++) {
        if (!(op->constants >> i & 1)) continue;
        const int length = (int)strcspn(role, ",");
        if (v->inputs[i].origin) {
            blame(v, "make that a constant",
                  "it takes its %.*s at run time from input '%.100s', and the HTP needs a constant", length, role,
                  v->inputs[i].origin);
        }
        role += length + (role[length] == ',');
    }
}

static void judge_types(dnk_verdict *v, const dnk_qnn_op *op) {
    const size_t index = is(v, "Where");
    const dnk_value *data = known_input(v, index);
    if (!data) return;
    const dnk_dtype from = data->type.dtype;
    const dnk_dtype to = v->is_opaque ? from : v->call->outputs[0]->type.dtype;
    const bool converts = is(v, "Cast") || is(v, "CastLike");
    const bool is_taken = converts ? dnk_qnn_casts(from) >> to & 1 : op->types >> from & 1;
    /* A type that no op takes is one cause, however far it travels. */
    const bool is_foreign = !(dnk_qnn_casts(DNK_I32) >> to & 1);
    v->result.type_is_blamed = is_foreign && (!is_taken || (v->inputs[index].type_is_blamed && to == from));
    if (is_taken || v->inputs[index].type_is_blamed) return;
    static const char remedy[] = "use float32, float16 or int32 there";
    if (converts) {
        blame(v, remedy, "the HTP cannot cast %s to %s", dnk_dtype_name(from), dnk_dtype_name(to));
    } else {
        blame(v, remedy, "the HTP has no %s for %s data", v->call->node->op_type, dnk_dtype_name(from));
    }
}

static void judge_shapes(dnk_verdict *v, const dnk_qnn_op *op) {
    const dnk_value *result = v->is_opaque ? NULL : v->call->outputs[0];
    size_t rank = result ? result->type.rank : 0;
    bool inherited = false;
    for (size_t i = 0; i < v->call->input_count; i++) {
        if (known_input(v, i)) rank = dnk_max(rank, known_input(v, i)->type.rank);
        inherited = inherited || v->inputs[i].shape_is_blamed;
    }
    v->result.shape_is_blamed = result && (result->type.rank > DNK_QNN_MAX_RANK || dnk_type_is_empty(&result->type));
    const size_t most = op->max_rank ? op->max_rank : DNK_QNN_MAX_RANK;
    if (inherited) return;
    if (rank > most) {
        if (is(v, "Reshape") && v->result.shape_is_blamed && !v->cause_count) v->excuse = "Transpose Reshape";
        blame(v, "merge axes", "it works on rank %zu, and the HTP's limit for it is %zu", rank, most);
    } else if (v->result.shape_is_blamed) {
        blame(v, "remove the node", "its result is empty, and the HTP has no axis of size 0");
    }
}

/* The HTP computes I64 in 32 bits. */
static void judge_constants(dnk_verdict *v, const dnk_qnn_op *op) {
    for (size_t i = 0; i < v->call->input_count; i++) {
        dnk_tensor tensor;
        const dnk_value *value = known_input(v, i);
        if (!value || (i < 32 && op->constants >> i & 1) || value->type.dtype != DNK_I64) continue;
        if (!dnk_value_tensor(value, &tensor) || !tensor.data) continue;
        for (size_t k = 0; k < dnk_min(dnk_tensor_count(&tensor), DNK_MAX_ALIGNED); k++) {
            const int64_t number = dnk_load_int(&tensor, k);
            if (number >= INT32_MIN && number <= INT32_MAX) continue;
            blame(v, "keep integers within 32 bits",
                  "it compiles but is wrong: the HTP cuts its constant %" PRId64 " to 32 bits", number);
            return;
        }
    }
}

/* ---- Particular ops ---- */

static void judge_attributes(dnk_verdict *v) {
    static const struct {
        const char *op_type, *name;
    } switches[] = {{"ArgMax", "select_last_index"},
                    {"ArgMin", "select_last_index"},
                    {"CumSum", "exclusive"},
                    {"CumSum", "reverse"},
                    {"Mod", "fmod"},
                    {"NonMaxSuppression", "center_point_box"},
                    {"Resize", "antialias"},
                    {"GRU", "layout"},
                    {"LSTM", "layout"}};
    static const char remedy[] = "spell that in other ops";
    for (size_t i = 0; i < DNK_COUNT_OF(switches); i++) {
        if (!is(v, switches[i].op_type) || integer(v, switches[i].name, 0) == 0) continue;
        blame(v, remedy, "the HTP takes it only with %s=0", switches[i].name);
    }
    const dnk_onnx_attribute *alpha = attribute(v, "alpha");
    const dnk_onnx_attribute *beta = attribute(v, "beta");
    if (is(v, "Gemm") && ((alpha && alpha->real != 1) || (beta && beta->real != 1 && beta->real != 0))) {
        blame(v, remedy, "the HTP takes it only with alpha=1, and beta=0 or 1");
    }
}

static void judge_norm(dnk_verdict *v) {
    const int64_t axis = integer(v, "axis", -1);
    const dnk_value *x = known_input(v, 0);
    if (axis != -1 && x && axis + 1 != (int64_t)x->type.rank) {
        blame(v, "merge the axes first", "the HTP normalises over the last axis only");
    }
}

static void judge_attention(dnk_verdict *v) {
    enum { MASK = 3, LENGTHS = 6 };
    if (known_input(v, MASK) && known_input(v, MASK)->type.dtype == DNK_BOOL) {
        blame(v, "give it an additive float mask", "the HTP takes no BOOL mask");
    }
    if (v->call->input_count > LENGTHS) blame(v, "give it an additive float mask", "the HTP takes no nonpad_kv_seqlen");
    if (attribute(v, "softmax_precision")) blame(v, "drop that attribute", "the HTP takes no softmax_precision");
}

static void judge_mat_mul_nbits(dnk_verdict *v) {
    enum { ZEROS = 3 };
    const int64_t depth = integer(v, "K", 0);
    const int64_t block = integer(v, "block_size", 0);
    const dnk_value *x = known_input(v, 0);
    if (x && x->type.rank != 3) {
        blame(v, "reshape its input", "its input has rank %zu, and the HTP needs 3", x->type.rank);
    }
    if (block > 0 && depth % block != 0) {
        blame(v, "quantize with a smaller block", "its depth of %" PRId64 " is no multiple of its block of %" PRId64,
              depth, block);
    }
    if (known_input(v, ZEROS) && known_input(v, ZEROS)->type.dtype != DNK_U8) {
        blame(v, "quantize with whole zero points", "the HTP takes no float zero points");
    }
    if (v->call->input_count > ZEROS + 1) {
        blame(v, "add a bias in a node of its own, and quantize without g_idx", "the HTP takes neither bias nor g_idx");
    }
}

static void judge_dequantize(dnk_verdict *v) {
    size_t count = 0;
    const dnk_value *scale = known_input(v, 1);
    if (!scale || (dnk_type_is_small(&scale->type, 1, &count) && count == 1)) return;
    if (!v->cause_count) v->excuse = "* QuantizeLinear";
    blame(v, "quantize the activations too, or store the weights as MatMulNBits",
          "it has several scales, which the HTP takes only for an op whose activations are quantized too");
}

static void judge_non_zero(dnk_verdict *v) {
    if (v->size_is_declared) return;
    blame(v, "keep a fixed size, and mask what is not wanted", "the size of its result depends on the data");
}

static void judge_variadic(dnk_verdict *v) {
    if (v->call->input_count == 1) blame(v, "remove the node", "the HTP needs two inputs or more");
}

static void judge_outputs(dnk_verdict *v) {
    const dnk_onnx_names *outputs = &v->call->node->outputs;
    if (outputs->count > 1 && outputs->items[1][0]) blame(v, "drop the others", "the HTP gives only its first output");
}

static void judge_dropout(dnk_verdict *v) {
    if (v->is_output) {
        blame(v, "remove the node", "the HTP has no Dropout, and the runtime keeps one that ends the graph");
    }
}

static void judge_wide_output(dnk_verdict *v) {
    if (!v->is_output || v->is_opaque || v->call->outputs[0]->type.dtype != DNK_I64) return;
    const dnk_dtype from = v->call->inputs[0]->type.dtype;
    if (is(v, "Cast") && (from == DNK_I32 || from == DNK_U32 || from == DNK_I64)) return;
    blame(v, "make that output int32", "the HTP cannot give its I64 result as an output of the graph");
}

static void judge_lone(dnk_verdict *v) {
    if (v->call->scope->importer->model->graph.node_count > 1 || v->call->scope->caller) return;
    blame(v, "do it outside a graph", "the provider takes no graph that only converts");
}

static void judge_pad(dnk_verdict *v) {
    enum { AXES = 3 };
    if (v->call->input_count > AXES) blame(v, "give pads for every axis", "the HTP takes no axes");
    if (attribute(v, "mode") && dnk_str_is(attribute(v, "mode")->text, "wrap")) {
        blame(v, "spell that in other ops", "the HTP has no mode 'wrap'");
    }
}

static void judge_pow(dnk_verdict *v) {
    const dnk_value *exponent = known_input(v, 1);
    if (!exponent || dnk_dtype_is_float(exponent->type.dtype)) return;
    blame(v, "make it a float", "the HTP takes no integer exponent");
}

static void judge_lp(dnk_verdict *v) {
    const int64_t p = integer(v, "p", 2);
    if (p != 2 && !(p == 1 && is(v, "LpPool"))) {
        blame(v, "spell that in other ops", "the HTP has none with p=%" PRId64, p);
    }
}

static void judge_l2(dnk_verdict *v) {
    blame(v, "divide by the largest element first",
          "it compiles but may be wrong: its squares overflow fp16 from inputs of 256");
}

static void judge_rotary(dnk_verdict *v) {
    enum { POSITIONS = 3 };
    if (v->call->input_count <= POSITIONS || v->inputs[POSITIONS].origin) return;
    blame(v, "give it the rows of cos and sin, and no positions", "the HTP takes no constant position_ids");
}

/* An op may have several rows. */
static const struct {
    const char *op_type;
    void (*judge)(dnk_verdict *v);
} particular[] = {
    {"Attention", judge_attention},
    {"BatchNormalization", judge_outputs},
    {"Cast", judge_wide_output},
    {"DequantizeLinear", judge_dequantize},
    {"DequantizeLinear", judge_lone},
    {"Dropout", judge_dropout},
    {"LayerNormalization", judge_norm},
    {"LayerNormalization", judge_outputs},
    {"LpNormalization", judge_lp},
    {"LpPool", judge_lp},
    {"MatMulNBits", judge_mat_mul_nbits},
    {"Max", judge_variadic},
    {"MaxPool", judge_outputs},
    {"Mean", judge_variadic},
    {"Min", judge_variadic},
    {"NonZero", judge_non_zero},
    {"Pad", judge_pad},
    {"Pow", judge_pow},
    {"QuantizeLinear", judge_lone},
    {"RMSNormalization", judge_norm},
    {"ReduceL2", judge_l2},
    {"RotaryEmbedding", judge_rotary},
    {"SimplifiedLayerNormalization", judge_norm},
    {"SimplifiedLayerNormalization", judge_outputs},
    {"Sum", judge_variadic},
    {"Transpose", judge_wide_output},
};

/* ---- Norms that are spelled out ---- */

static dnk_norm_stage stage_of(const dnk_verdict *v, size_t index) {
    return index < v->call->input_count ? v->inputs[index].stage : DNK_NORM_NONE;
}

/* As export mends a norm that it cannot fuse. False if the node is no part of that. */
static bool follow_scaling(dnk_verdict *v) {
    const dnk_norm_stage first = stage_of(v, 0);
    if (is(v, "ReduceMax") || (first == DNK_NORM_LARGEST && (is(v, "Max") || is(v, "Mul") || is(v, "Reshape")))) {
        v->result.stage = DNK_NORM_LARGEST;
    } else if (is(v, "Div") && stage_of(v, 1) == DNK_NORM_LARGEST) {
        v->result.stage = DNK_NORM_SCALED;
    }
    return v->result.stage != DNK_NORM_NONE || first == DNK_NORM_SCALED;
}

static void follow_norm(dnk_verdict *v) {
    if (v->call->input_count == 0 || follow_scaling(v)) return;
    const dnk_norm_stage first = stage_of(v, 0);
    const bool is_power = is(v, "Pow");
    const double exponent = is_power ? dnk_known_number(known_input(v, 1)) : NAN;
    const bool is_root = is(v, "Sqrt") || fabs(exponent) == 0.5;
    const size_t carrier = is(v, "Add") && stage_of(v, 1) == DNK_NORM_VARIANCE;
    v->result.is_centred = v->inputs[carrier].is_centred;
    if (exponent == 2 || (is(v, "Mul") && v->call->inputs[0] == v->call->inputs[1])) {
        v->result.stage = DNK_NORM_SQUARES;
        v->result.is_centred = is_power && first == DNK_NORM_CENTRED;
    } else if (is(v, "ReduceMean") || is(v, "ReduceSum")) {
        v->result.stage = first == DNK_NORM_SQUARES ? DNK_NORM_VARIANCE : DNK_NORM_MEAN;
    } else if (is(v, "Sub") && stage_of(v, 1) == DNK_NORM_MEAN) {
        v->result.stage = DNK_NORM_CENTRED;
    } else if (is(v, "Cast") || ((is(v, "Add") || is(v, "Div")) && stage_of(v, carrier) == DNK_NORM_VARIANCE)) {
        v->result.stage = stage_of(v, carrier);
    } else if (is_root && first == DNK_NORM_VARIANCE) {
        if (v->result.is_centred && !v->cause_count) v->excuse = "Div Mul Add"; /* It becomes a LayerNormalization. */
        blame(
            v, "use RMSNormalization or LayerNormalization",
            "it compiles but may be wrong: it ends a spelled-out norm, whose squares overflow fp16 from inputs of 256");
    }
}

void dnk_qnn_judge(dnk_verdict *verdict) {
    const dnk_onnx_node *node = verdict->call->node;
    const dnk_qnn_op *op = dnk_qnn_op_find(node->domain, node->op_type);
    if (!op) {
        judge_missing(verdict);
        return;
    }
    judge_parameters(verdict, op);
    judge_types(verdict, op);
    judge_shapes(verdict, op);
    judge_constants(verdict, op);
    judge_attributes(verdict);
    for (size_t i = 0; i < DNK_COUNT_OF(particular); i++) {
        if (is(verdict, particular[i].op_type)) particular[i].judge(verdict);
    }
    follow_norm(verdict);
}
