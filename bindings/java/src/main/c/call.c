#include "call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char native_class[] = "dunnock/Native";

struct jni_block {
    struct jni_block *next;
    max_align_t data[];
};

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved) {
    (void)reserved;
    JNIEnv *env = NULL;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
    jclass native = (*env)->FindClass(env, native_class);
    return native && jni_register_model(env, native) && jni_register_sequence(env, native) ? JNI_VERSION_1_6 : JNI_ERR;
}

bool jni_failed(const jni_call *call) {
    return (*call->env)->ExceptionCheck(call->env);
}

void jni_end(jni_call *call) {
    while (call->blocks) {
        struct jni_block *next = call->blocks->next;
        free(call->blocks);
        call->blocks = next;
    }
}

bool jni_check(jni_call *call, dnk_status status) {
    if (status == DNK_OK) return !jni_failed(call);
    jstring message = jni_new_string(call, call->err.message);
    jobject exception = jni_new_object(call, "dunnock/DunnockException", "(I" JAVA_STRING ")V", (jint)status, message);
    if (exception) (*call->env)->Throw(call->env, exception);
    return false;
}

void jni_refuse(jni_call *call, dnk_status status, const char *subject, const char *fault) {
    snprintf(call->err.message, sizeof call->err.message, "%s %s", subject, fault);
    jni_check(call, status);
}

void *jni_allocate(jni_call *call, size_t count, size_t size) {
    if (jni_failed(call)) return NULL;
    struct jni_block *block = count < SIZE_MAX / 2 / size ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block) {
        jni_refuse(call, DNK_OUT_OF_MEMORY, "an argument", "does not fit in memory");
        return NULL;
    }
    block->next = call->blocks;
    call->blocks = block;
    return block->data;
}

/* Calls a static method of dunnock.Native that turns one object into another. */
static jobject convert(jni_call *call, const char *name, const char *signature, jobject input) {
    JNIEnv *env = call->env;
    jclass native = input && !jni_failed(call) ? (*env)->FindClass(env, native_class) : NULL;
    if (!native) return NULL;
    jmethodID method = (*env)->GetStaticMethodID(env, native, name, signature);
    jobject output = method ? (*env)->CallStaticObjectMethod(env, native, method, input) : NULL;
    if (jni_failed(call)) output = NULL;
    (*env)->DeleteLocalRef(env, native);
    return output;
}

char *jni_bytes(jni_call *call, jbyteArray array, size_t *out_size) {
    JNIEnv *env = call->env;
    *out_size = 0;
    if (!array || jni_failed(call)) return NULL;
    const jsize size = (*env)->GetArrayLength(env, array);
    char *bytes = jni_allocate(call, (size_t)size + 1, 1);
    if (!bytes) return NULL;
    (*env)->GetByteArrayRegion(env, array, 0, size, (jbyte *)bytes);
    *out_size = (size_t)size;
    return bytes;
}

char *jni_text(jni_call *call, jstring string, size_t *out_size) {
    jbyteArray array = convert(call, "toUtf8", "(" JAVA_STRING ")[B", string);
    char *text = jni_bytes(call, array, out_size);
    (*call->env)->DeleteLocalRef(call->env, array);
    return text;
}

char *jni_c_string(jni_call *call, jstring string, const char *name) {
    size_t size = 0;
    char *text = jni_text(call, string, &size);
    if (!text || strlen(text) == size) return text;
    jni_refuse(call, DNK_INVALID_ARGUMENT, name, "has a NUL character");
    return NULL;
}

static jfieldID find_field(jni_call *call, jobject object, const char *name, const char *signature) {
    JNIEnv *env = call->env;
    if (jni_failed(call)) return NULL;
    jclass type = (*env)->GetObjectClass(env, object);
    jfieldID field = (*env)->GetFieldID(env, type, name, signature);
    (*env)->DeleteLocalRef(env, type);
    return field;
}

jobject jni_object_field(jni_call *call, jobject object, const char *name, const char *signature) {
    jfieldID field = find_field(call, object, name, signature);
    return field ? (*call->env)->GetObjectField(call->env, object, field) : NULL;
}

static uint64_t unsigned_value(jni_call *call, jlong value, const char *name) {
    if (value < 0) jni_refuse(call, DNK_INVALID_ARGUMENT, name, "is negative");
    return (uint64_t)value;
}

static void read_field(jni_call *call, jobject object, const jni_field *field, void *out) {
    static const char *const signatures[] = {[FIELD_BOOL] = "Z", [FIELD_COUNT] = "I", [FIELD_SIZE] = "J",
                                             [FIELD_BITS] = "J", [FIELD_FLOAT] = "F", [FIELD_STRING] = JAVA_STRING};
    JNIEnv *env = call->env;
    const char *name = field->name;
    jfieldID id = find_field(call, object, name, signatures[field->kind]);
    if (!id) return;
    switch (field->kind) {
    case FIELD_BOOL: *(bool *)out = (*env)->GetBooleanField(env, object, id); break;
    case FIELD_COUNT:
        *(uint32_t *)out = (uint32_t)unsigned_value(call, (*env)->GetIntField(env, object, id), name);
        break;
    case FIELD_SIZE: *(uint64_t *)out = unsigned_value(call, (*env)->GetLongField(env, object, id), name); break;
    case FIELD_BITS: *(uint64_t *)out = (uint64_t)(*env)->GetLongField(env, object, id); break;
    case FIELD_FLOAT: *(float *)out = (*env)->GetFloatField(env, object, id); break;
    case FIELD_STRING: {
        jstring string = (*env)->GetObjectField(env, object, id);
        *(const char **)out = jni_c_string(call, string, name);
        (*env)->DeleteLocalRef(env, string);
    }
    }
}

void jni_read_fields(jni_call *call, jobject object, const jni_field *fields, size_t count, void *out_struct) {
    for (size_t i = 0; i < count; i++) read_field(call, object, &fields[i], (char *)out_struct + fields[i].offset);
}

jbyteArray jni_new_bytes(jni_call *call, const void *data, size_t size) {
    JNIEnv *env = call->env;
    if (size > INT32_MAX) jni_refuse(call, DNK_LIMIT_EXCEEDED, "a result", "is too large for a Java array");
    jbyteArray array = jni_failed(call) ? NULL : (*env)->NewByteArray(env, (jsize)size);
    if (array && size) (*env)->SetByteArrayRegion(env, array, 0, (jsize)size, data);
    return array;
}

jstring jni_new_text(jni_call *call, const char *text, size_t size) {
    jbyteArray array = jni_new_bytes(call, text, size);
    jstring string = convert(call, "fromUtf8", "([B)" JAVA_STRING, array);
    (*call->env)->DeleteLocalRef(call->env, array);
    return string;
}

jstring jni_new_string(jni_call *call, const char *text) {
    return jni_new_text(call, text, text ? strlen(text) : 0);
}

jobject jni_new_object(jni_call *call, const char *class_name, const char *signature, ...) {
    JNIEnv *env = call->env;
    jclass type = jni_failed(call) ? NULL : (*env)->FindClass(env, class_name);
    if (!type) return NULL;
    jmethodID constructor = (*env)->GetMethodID(env, type, "<init>", signature);
    va_list arguments;
    va_start(arguments, signature);
    jobject object = constructor ? (*env)->NewObjectV(env, type, constructor, arguments) : NULL;
    va_end(arguments);
    (*env)->DeleteLocalRef(env, type);
    return object;
}
