/* One call from Java, and the values that cross with it. Once an exception is pending, each function here does nothing
 * and returns zero or NULL. So a native method converts all its arguments, and then checks once. */
#ifndef DNK_JNI_CALL_H
#define DNK_JNI_CALL_H

#include <dunnock/dunnock.h>
#include <jni.h>

#define JAVA_STRING "Ljava/lang/String;"
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct jni_call {
    JNIEnv *env;
    struct jni_block *blocks; /* What jni_allocate gave, until jni_end. */
    dnk_error err;
} jni_call;

bool jni_failed(const jni_call *call);
void jni_end(jni_call *call);

/* Throws DunnockException with the message in call->err, unless the status is DNK_OK or an exception is pending.
 * Returns whether none is. */
bool jni_check(jni_call *call, dnk_status status);

/* Throws it with the message "SUBJECT FAULT". */
void jni_refuse(jni_call *call, dnk_status status, const char *subject, const char *fault);

/* Zeroed, and never NULL on success. */
void *jni_allocate(jni_call *call, size_t count, size_t size);

/* ---- From Java ---- */

/* Copies, followed by a NUL. A null reference gives NULL. */
char *jni_bytes(jni_call *call, jbyteArray array, size_t *out_size);
char *jni_text(jni_call *call, jstring string, size_t *out_size);

/* For text that the library takes without a size. One with a NUL in it is refused, by `name`. */
char *jni_c_string(jni_call *call, jstring string, const char *name);

/* A field of a Java object of options, and where it goes in the library's struct. */
typedef struct jni_field {
    const char *name;
    enum { FIELD_BOOL, FIELD_COUNT, FIELD_SIZE, FIELD_BITS, FIELD_FLOAT, FIELD_STRING } kind;
    size_t offset;
} jni_field;

/* A COUNT is an int and a SIZE a long, which must not be negative. BITS is any long. */
void jni_read_fields(jni_call *call, jobject object, const jni_field *fields, size_t count, void *out_struct);
jobject jni_object_field(jni_call *call, jobject object, const char *name, const char *signature);

/* ---- To Java ---- */

jbyteArray jni_new_bytes(jni_call *call, const void *data, size_t size);
jstring jni_new_text(jni_call *call, const char *text, size_t size);
jstring jni_new_string(jni_call *call, const char *text);
jobject jni_new_object(jni_call *call, const char *class_name, const char *signature, ...);

static inline jlong jni_handle(const void *pointer) {
    return (jlong)(uintptr_t)pointer;
}

static inline void *jni_pointer(jlong handle) {
    return (void *)(uintptr_t)handle; /* NOLINT(performance-no-int-to-ptr) */
}

/* ---- The methods of dunnock.Native ---- */

/* ISO C has no conversion from a function to void *, which JNI needs. */
#define JNI_METHOD(name, signature, function) \
    { name, signature, __extension__(void *)(function) }

bool jni_register_model(JNIEnv *env, jclass native);
bool jni_register_sequence(JNIEnv *env, jclass native);

#endif
