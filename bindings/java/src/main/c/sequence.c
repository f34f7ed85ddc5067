/* The native methods for sequences and their replies. */
#include "call.h"

static const jni_field sequence_fields[] = {
    {"maxTokens", FIELD_COUNT, offsetof(dnk_sequence_options, max_tokens)},
    {"shift", FIELD_BOOL, offsetof(dnk_sequence_options, shift)},
    {"keep", FIELD_COUNT, offsetof(dnk_sequence_options, keep)},
};

#define FIELD(name, kind, member) \
    { name, kind, offsetof(dnk_reply_options, member) }
static const jni_field reply_fields[] = {
    FIELD("maxTokens", FIELD_COUNT, max_tokens),
    FIELD("temperature", FIELD_FLOAT, temperature),
    FIELD("topK", FIELD_COUNT, top_k),
    FIELD("topP", FIELD_FLOAT, top_p),
    FIELD("minP", FIELD_FLOAT, min_p),
    FIELD("seed", FIELD_BITS, seed),
    FIELD("presencePenalty", FIELD_FLOAT, presence_penalty),
    FIELD("frequencyPenalty", FIELD_FLOAT, frequency_penalty),
    FIELD("logprobs", FIELD_BOOL, logprobs),
    FIELD("lookup", FIELD_BOOL, lookup),
    FIELD("jsonSchema", FIELD_STRING, json_schema),
    FIELD("toolName", FIELD_STRING, tool_name),
    FIELD("toolRequired", FIELD_BOOL, tool_required),
    FIELD("singleCall", FIELD_BOOL, single_call),
};

static jlong create_sequence(JNIEnv *env, jclass native, jlong model, jobject given) {
    (void)native;
    jni_call call = {.env = env};
    dnk_sequence_options options = {.struct_size = sizeof options};
    jni_read_fields(&call, given, sequence_fields, COUNT_OF(sequence_fields), &options);
    if (options.keep && !options.shift) jni_refuse(&call, DNK_INVALID_ARGUMENT, "keep", "needs shift(true)");
    dnk_sequence *sequence = NULL;
    if (!jni_failed(&call)) jni_check(&call, dnk_sequence_create(jni_pointer(model), &options, &sequence, &call.err));
    jni_end(&call);
    return jni_handle(sequence);
}

static void destroy_sequence(JNIEnv *env, jclass native, jlong sequence) {
    (void)env, (void)native;
    dnk_sequence_destroy(jni_pointer(sequence));
}

static jint assign(JNIEnv *env, jclass native, jlong sequence, jintArray array) {
    (void)native;
    jni_call call = {.env = env};
    const jsize count = (*env)->GetArrayLength(env, array);
    int32_t *tokens = jni_allocate(&call, (size_t)count, sizeof *tokens);
    size_t reused = 0;
    if (tokens) {
        (*env)->GetIntArrayRegion(env, array, 0, count, tokens);
        jni_check(&call, dnk_sequence_assign(jni_pointer(sequence), tokens, (size_t)count, &reused, &call.err));
    }
    jni_end(&call);
    return (jint)reused;
}

static void cancel(JNIEnv *env, jclass native, jlong sequence) {
    (void)env, (void)native;
    dnk_sequence_cancel(jni_pointer(sequence));
}

static void withdraw_cancel(JNIEnv *env, jclass native, jlong handle) {
    (void)env, (void)native;
    dnk_sequence *sequence = jni_pointer(handle);
    dnk_sequence_rewind(sequence, dnk_sequence_length(sequence), NULL);
}

static jobject return_report(jni_call *call, const dnk_saved *report) {
    jni_end(call);
    return jni_new_object(call, "dunnock/Saved", "(I" JAVA_STRING ")V", (jint)report->cached,
                          jni_new_string(call, report->note));
}

static jobject save(JNIEnv *env, jclass native, jlong sequence, jstring string, jbyteArray array) {
    (void)native;
    jni_call call = {.env = env};
    const char *path = jni_c_string(&call, string, "the path");
    size_t size = 0;
    const char *data = jni_bytes(&call, array, &size);
    dnk_saved report = {.struct_size = sizeof report};
    if (data) jni_check(&call, dnk_sequence_save(jni_pointer(sequence), path, data, size, &report, &call.err));
    return return_report(&call, &report);
}

static jobject restore(JNIEnv *env, jclass native, jlong sequence, jstring string) {
    (void)native;
    jni_call call = {.env = env};
    const char *path = jni_c_string(&call, string, "the path");
    dnk_saved report = {.struct_size = sizeof report};
    if (path) jni_check(&call, dnk_sequence_restore(jni_pointer(sequence), path, &report, &call.err));
    return return_report(&call, &report);
}

static jbyteArray saved_data(JNIEnv *env, jclass native, jstring string) {
    (void)native;
    jni_call call = {.env = env};
    const char *path = jni_c_string(&call, string, "the path");
    char *data = NULL;
    size_t size = 0;
    if (path) jni_check(&call, dnk_saved_data(path, &data, &size, &call.err));
    jbyteArray array = jni_new_bytes(&call, data, size);
    dnk_free(data);
    jni_end(&call);
    return array;
}

static void read_stops(jni_call *call, jobject given, dnk_reply_options *options) {
    JNIEnv *env = call->env;
    jobjectArray array = jni_object_field(call, given, "stop", "[" JAVA_STRING);
    const jsize count = array ? (*env)->GetArrayLength(env, array) : 0;
    const char **stops = jni_allocate(call, (size_t)count, sizeof *stops);
    for (jsize i = 0; stops && i < count && !jni_failed(call); i++) {
        jstring stop = (*env)->GetObjectArrayElement(env, array, i);
        stops[i] = jni_c_string(call, stop, "a stop string");
        (*env)->DeleteLocalRef(env, stop);
    }
    options->stop = stops;
    options->stop_count = (size_t)count;
}

static void read_biases(jni_call *call, jobject given, dnk_reply_options *options) {
    JNIEnv *env = call->env;
    jintArray tokens = jni_object_field(call, given, "biasTokens", "[I");
    jfloatArray values = jni_object_field(call, given, "biasValues", "[F");
    const jsize count = values ? (*env)->GetArrayLength(env, values) : 0;
    dnk_token_value *biases = jni_allocate(call, (size_t)count, sizeof *biases);
    for (jsize i = 0; biases && i < count && !jni_failed(call); i++) {
        (*env)->GetIntArrayRegion(env, tokens, i, 1, &biases[i].token);
        if (!jni_failed(call)) (*env)->GetFloatArrayRegion(env, values, i, 1, &biases[i].value);
    }
    options->biases = biases;
    options->bias_count = (size_t)count;
}

static jlong create_reply(JNIEnv *env, jclass native, jlong sequence, jobject given, jstring json) {
    (void)native;
    jni_call call = {.env = env};
    const dnk_chat chat = {
        .struct_size = sizeof chat, .json = jni_c_string(&call, json, "the chat's JSON"), .fit_tools = true};
    dnk_reply_options options = {.struct_size = sizeof options, .chat = json ? &chat : NULL};
    jni_read_fields(&call, given, reply_fields, COUNT_OF(reply_fields), &options);
    read_stops(&call, given, &options);
    read_biases(&call, given, &options);
    dnk_reply *reply = NULL;
    if (!jni_failed(&call)) jni_check(&call, dnk_reply_create(jni_pointer(sequence), &options, &reply, &call.err));
    jni_end(&call);
    return jni_handle(reply);
}

static void destroy_reply(JNIEnv *env, jclass native, jlong reply) {
    (void)env, (void)native;
    dnk_reply_destroy(jni_pointer(reply));
}

static jobjectArray new_calls(jni_call *call, const dnk_piece *piece) {
    static const char class_name[] = "dunnock/ToolCall";
    JNIEnv *env = call->env;
    jclass type = jni_failed(call) ? NULL : (*env)->FindClass(env, class_name);
    jobjectArray array = type ? (*env)->NewObjectArray(env, (jsize)piece->call_count, type, NULL) : NULL;
    for (size_t i = 0; array && i < piece->call_count; i++) {
        if ((*env)->PushLocalFrame(env, 8) != JNI_OK) return NULL;
        jobject element =
            jni_new_object(call, class_name, "(" JAVA_STRING JAVA_STRING ")V",
                           jni_new_string(call, piece->calls[i].name), jni_new_string(call, piece->calls[i].arguments));
        if (element) (*env)->SetObjectArrayElement(env, array, (jsize)i, element);
        (*env)->PopLocalFrame(env, NULL);
        if (jni_failed(call)) return NULL;
    }
    return array;
}

static jobject next_piece(JNIEnv *env, jclass native, jlong reply) {
    (void)native;
    jni_call call = {.env = env};
    dnk_piece piece = {.struct_size = sizeof piece};
    if (!jni_check(&call, dnk_reply_next(jni_pointer(reply), &piece, &call.err))) return NULL;
    return jni_new_object(&call, "dunnock/Piece", "(I" JAVA_STRING JAVA_STRING "[Ldunnock/ToolCall;FI)V", piece.token,
                          jni_new_text(&call, piece.text, piece.size),
                          jni_new_text(&call, piece.reasoning, piece.reasoning_size), new_calls(&call, &piece),
                          (double)piece.logprob, (jint)piece.finish);
}

bool jni_register_sequence(JNIEnv *env, jclass native) {
    const JNINativeMethod methods[] = {
        JNI_METHOD("createSequence", "(JLdunnock/SequenceOptions;)J", create_sequence),
        JNI_METHOD("assign", "(J[I)I", assign),
        JNI_METHOD("cancel", "(J)V", cancel),
        JNI_METHOD("withdrawCancel", "(J)V", withdraw_cancel),
        JNI_METHOD("save", "(J" JAVA_STRING "[B)Ldunnock/Saved;", save),
        JNI_METHOD("restore", "(J" JAVA_STRING ")Ldunnock/Saved;", restore),
        JNI_METHOD("savedData", "(" JAVA_STRING ")[B", saved_data),
        JNI_METHOD("destroySequence", "(J)V", destroy_sequence),
        JNI_METHOD("createReply", "(JLdunnock/ReplyOptions;" JAVA_STRING ")J", create_reply),
        JNI_METHOD("next", "(J)Ldunnock/Piece;", next_piece),
        JNI_METHOD("destroyReply", "(J)V", destroy_reply),
    };
    return (*env)->RegisterNatives(env, native, methods, COUNT_OF(methods)) == JNI_OK;
}
