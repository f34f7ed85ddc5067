/* The file's tensors and element types as the graph's. */
#include "import/onnx/importer.h"

static dnk_str key_of(const dnk_value *value) {
    return (dnk_str){(const char *)&value->id, sizeof value->id};
}

static dnk_value *load_constant(dnk_onnx_importer *importer, const char *name, const dnk_onnx_tensor *tensor) {
    dnk_graph *graph = importer->graph;
    dnk_tensor loaded;
    dnk_error cause;
    const dnk_status status = dnk_onnx_tensor_load(tensor, &graph->arena, &loaded, &cause);
    if (status != DNK_OK) {
        dnk_graph_fail(graph, status, "tensor '%.150s': %s", name, cause.message);
        return NULL;
    }
    dnk_value *value = dnk_graph_constant(graph, name, &loaded);
    if (value && (tensor->type == DNK_ONNX_UINT4 || tensor->type == DNK_ONNX_INT4)) {
        dnk_onnx_put(importer, &importer->four_bit, key_of(value), tensor);
    }
    return importer->widen ? dnk_cast(graph, name, value, dnk_onnx_widened(loaded.dtype)) : value;
}

dnk_value *dnk_onnx_constant(dnk_onnx_importer *importer, const char *name, const dnk_onnx_tensor *tensor) {
    const dnk_str key = {(const char *)&tensor->message, sizeof tensor->message};
    dnk_value *value = dnk_map_get(&importer->constants, key);
    if (value) return value;
    value = load_constant(importer, name, tensor);
    dnk_onnx_put(importer, &importer->constants, key, value);
    return value;
}

const dnk_onnx_tensor *dnk_onnx_four_bit(const dnk_onnx_importer *importer, const dnk_value *value) {
    return value ? dnk_map_get(&importer->four_bit, key_of(value)) : NULL;
}

dnk_status dnk_onnx_declared_dtype(const dnk_onnx_value *declared, const char *role, dnk_dtype *out, dnk_error *err) {
    if (declared->kind) {
        return dnk_fail(err, DNK_UNSUPPORTED, "%s '%.150s' is %s, which is not supported", role, declared->name,
                        declared->kind);
    }
    if (dnk_onnx_dtype(declared->type, out)) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "%s '%.150s' has the element type %s, which is not supported", role,
                    declared->name, dnk_onnx_type_name(declared->type));
}
