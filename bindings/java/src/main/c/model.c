/* The native methods for devices, models and their tokenizers. */
#include "call.h"

#define FIELD(name, kind, member) \
    { name, kind, offsetof(dnk_model_options, member) }
static const jni_field option_fields[] = {
    FIELD("device", FIELD_STRING, device),
    FIELD("weights", FIELD_STRING, weights),
    FIELD("kv", FIELD_STRING, kv),
    FIELD("cacheDir", FIELD_STRING, cache_dir),
    FIELD("context", FIELD_COUNT, context),
    FIELD("threads", FIELD_COUNT, threads),
    FIELD("chunk", FIELD_COUNT, chunk),
    FIELD("memoryLimit", FIELD_SIZE, memory_limit),
    FIELD("priority", FIELD_STRING, priority),
    FIELD("responsiveness", FIELD_FLOAT, responsiveness),
    FIELD("npuMode", FIELD_STRING, npu_mode),
    FIELD("soc", FIELD_COUNT, soc),
    FIELD("noMmap", FIELD_BOOL, no_mmap),
};

/* The arguments of a call that reads a model. */
typedef struct loading {
    jni_call call;
    const char *path; /* NULL for a descriptor. */
    dnk_model_options options;
    jobject listener;
    jmethodID on_progress;
} loading;

/* An exception of the listener's cancels the load, and is what the caller gets. */
static bool report_progress(void *user_data, uint64_t done, uint64_t total) {
    const loading *load = user_data;
    JNIEnv *env = load->call.env;
    if (jni_failed(&load->call)) return false;
    const bool goes_on = (*env)->CallBooleanMethod(env, load->listener, load->on_progress, (jlong)done, (jlong)total);
    return !jni_failed(&load->call) && goes_on;
}

static bool begin_loading(JNIEnv *env, jstring path, jobject options, loading *load) {
    *load = (loading){.call.env = env, .options.struct_size = sizeof load->options};
    load->path = jni_c_string(&load->call, path, "the path");
    jni_read_fields(&load->call, options, option_fields, COUNT_OF(option_fields), &load->options);
    load->listener = jni_object_field(&load->call, options, "progress", "Ldunnock/ProgressListener;");
    if (load->listener) {
        load->on_progress =
            (*env)->GetMethodID(env, (*env)->GetObjectClass(env, load->listener), "onProgress", "(JJ)Z");
        load->options.progress = report_progress;
        load->options.user_data = load;
    }
    return !jni_failed(&load->call);
}

/* A length of -1 becomes the library's UINT64_MAX. */
static bool check_range(jni_call *call, jlong offset, jlong length) {
    if (offset >= 0 && length >= -1) return true;
    jni_refuse(call, DNK_INVALID_ARGUMENT, offset < 0 ? "the offset" : "the length", "is negative");
    return false;
}

static jlong open_model(JNIEnv *env, jclass native, jstring path, jint fd, jlong offset, jlong length,
                        jobject options) {
    (void)native;
    loading load;
    jni_call *call = &load.call;
    dnk_model *model = NULL;
    if (begin_loading(env, path, options, &load) && check_range(call, offset, length)) {
        const dnk_status status =
            path ? dnk_model_open(load.path, &load.options, &model, &call->err)
                 : dnk_model_open_fd(fd, (uint64_t)offset, (uint64_t)length, &load.options, &model, &call->err);
        if (!jni_check(call, status)) {
            dnk_model_close(model);
            model = NULL;
        }
    }
    jni_end(call);
    return jni_handle(model);
}

static jlong saturate(uint64_t value) {
    return value > INT64_MAX ? INT64_MAX : (jlong)value;
}

static jobject predict(JNIEnv *env, jclass native, jstring path, jint fd, jlong offset, jlong length, jobject options) {
    (void)native;
    loading load;
    jni_call *call = &load.call;
    dnk_memory_prediction p = {.struct_size = sizeof p};
    if (begin_loading(env, path, options, &load) && check_range(call, offset, length)) {
        jni_check(call,
                  path ? dnk_model_predict(load.path, &load.options, &p, &call->err)
                       : dnk_model_predict_fd(fd, (uint64_t)offset, (uint64_t)length, &load.options, &p, &call->err));
    }
    jni_end(call);
    return jni_new_object(call, "dunnock/MemoryPrediction", "(ZIJJZ" JAVA_STRING ")V", p.fits, (jint)p.context,
                          saturate(p.peak_bytes), saturate(p.available_bytes), p.lower_bound,
                          jni_new_string(call, p.note));
}

static jobject verify(JNIEnv *env, jclass native, jstring path, jobject options) {
    (void)native;
    loading load;
    jni_call *call = &load.call;
    dnk_verification result = {.struct_size = sizeof result};
    if (begin_loading(env, path, options, &load)) {
        jni_check(call, dnk_model_verify(load.path, &load.options, &result, &call->err));
    }
    jni_end(call);
    return jni_new_object(call, "dunnock/Verification", "(Z" JAVA_STRING JAVA_STRING ")V", result.ok,
                          jni_new_string(call, result.device), jni_new_string(call, result.detail));
}

static jobject describe(JNIEnv *env, jclass native, jlong model) {
    (void)native;
    jni_call call = {.env = env};
    dnk_model_info info = {.struct_size = sizeof info};
    jni_check(&call, dnk_model_describe(jni_pointer(model), &info, &call.err));
    return jni_new_object(
        &call, "dunnock/ModelInfo", "(" JAVA_STRING JAVA_STRING JAVA_STRING JAVA_STRING JAVA_STRING "IIJJ)V",
        jni_new_string(&call, info.architecture), jni_new_string(&call, info.device),
        jni_new_string(&call, info.weights), jni_new_string(&call, info.kv), jni_new_string(&call, info.notes),
        (jint)info.context, (jint)info.threads, saturate(info.parameters), saturate(info.weight_bytes));
}

static void close_model(JNIEnv *env, jclass native, jlong model) {
    (void)env, (void)native;
    dnk_model_close(jni_pointer(model));
}

static jobject describe_device(JNIEnv *env, jclass native, jint index) {
    (void)native;
    jni_call call = {.env = env};
    dnk_device_info info = {.struct_size = sizeof info};
    const dnk_status status = dnk_device_describe((size_t)index, &info, &call.err);
    if (status == DNK_NOT_FOUND || !jni_check(&call, status)) return NULL;
    return jni_new_object(&call, "dunnock/Device", "(" JAVA_STRING "Z" JAVA_STRING ")V",
                          jni_new_string(&call, info.kind), info.available, jni_new_string(&call, info.description));
}

static const dnk_tokenizer *tokenizer_of(jni_call *call, jlong model) {
    const dnk_tokenizer *tokenizer = NULL;
    return jni_check(call, dnk_model_tokenizer(jni_pointer(model), &tokenizer, &call->err)) ? tokenizer : NULL;
}

/* Frees the ids, and ends the call. */
static jintArray return_ids(jni_call *call, int32_t *ids, size_t count) {
    JNIEnv *env = call->env;
    jintArray array = jni_failed(call) ? NULL : (*env)->NewIntArray(env, (jsize)count);
    if (array && count) (*env)->SetIntArrayRegion(env, array, 0, (jsize)count, ids);
    dnk_free(ids);
    jni_end(call);
    return array;
}

static jintArray encode(JNIEnv *env, jclass native, jlong model, jstring string, jboolean is_prompt, jint context) {
    (void)native;
    jni_call call = {.env = env};
    size_t size = 0;
    const char *text = jni_text(&call, string, &size);
    const uint32_t flags = is_prompt ? DNK_ENCODE_ADD_SPECIAL : DNK_ENCODE_PLAIN;
    const dnk_tokenizer *tokenizer = tokenizer_of(&call, model);
    int32_t *ids = NULL;
    size_t count = 0;
    if (tokenizer) {
        jni_check(&call,
                  dnk_tokenizer_encode_within(tokenizer, text, size, flags, (size_t)context, &ids, &count, &call.err));
    }
    return return_ids(&call, ids, count);
}

static jintArray encode_chat(JNIEnv *env, jclass native, jlong model, jstring json, jint context) {
    (void)native;
    jni_call call = {.env = env};
    const dnk_chat chat = {.struct_size = sizeof chat,
                           .json = jni_c_string(&call, json, "the chat's JSON"),
                           .fit_tools = true,
                           .context = (size_t)context};
    const dnk_tokenizer *tokenizer = tokenizer_of(&call, model);
    int32_t *ids = NULL;
    size_t count = 0;
    if (tokenizer) jni_check(&call, dnk_tokenizer_encode_chat(tokenizer, &chat, &ids, &count, NULL, NULL, &call.err));
    return return_ids(&call, ids, count);
}

bool jni_register_model(JNIEnv *env, jclass native) {
    const JNINativeMethod methods[] = {
        JNI_METHOD("device", "(I)Ldunnock/Device;", describe_device),
        JNI_METHOD("open", "(" JAVA_STRING "IJJLdunnock/ModelOptions;)J", open_model),
        JNI_METHOD("predict", "(" JAVA_STRING "IJJLdunnock/ModelOptions;)Ldunnock/MemoryPrediction;", predict),
        JNI_METHOD("verify", "(" JAVA_STRING "Ldunnock/ModelOptions;)Ldunnock/Verification;", verify),
        JNI_METHOD("describe", "(J)Ldunnock/ModelInfo;", describe),
        JNI_METHOD("encode", "(J" JAVA_STRING "ZI)[I", encode),
        JNI_METHOD("encodeChat", "(J" JAVA_STRING "I)[I", encode_chat),
        JNI_METHOD("closeModel", "(J)V", close_model),
    };
    return (*env)->RegisterNatives(env, native, methods, COUNT_OF(methods)) == JNI_OK;
}
