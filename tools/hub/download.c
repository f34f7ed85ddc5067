#include "download.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A blob on its way. */
typedef struct transfer {
    dnk_hub_remote *remote;
    dnk_hub_reporter *reporter;
    const dnk_hub_file *file;
    dnk_hub_path path;
    int descriptor;
    uint64_t size;  /* Bytes on disk. */
    bool accepted;  /* The headers of the present reply have been checked. */
    bool is_joined; /* The bytes come from more than one reply. */
} transfer;

static dnk_status start_over(transfer *t, dnk_error *err) {
    t->size = 0;
    t->is_joined = false;
    return ftruncate(t->descriptor, 0) == 0 ? DNK_OK : dnk_hub_fail_file(err, "truncate", &t->path);
}

/* Runs before the first byte is written, so that a login page does not cost the bytes at hand. */
static dnk_status accept_reply(transfer *t, const dnk_hub_reply *reply, dnk_error *err) {
    const char *range = reply->headers[DNK_HUB_CONTENT_RANGE];
    uint64_t number = 0;
    t->accepted = true;
    if (reply->code == 206) {
        if (strncmp(range, "bytes ", 6) == 0 && dnk_hub_parse_size(range + 6, '-', &number) && number == t->size) {
            return DNK_OK;
        }
        return dnk_hub_fail(err, DNK_IO_ERROR, "the server sent range '%s' of %s when asked for byte %" PRIu64, range,
                            t->file->name, t->size);
    }
    if (dnk_hub_parse_size(reply->headers[DNK_HUB_CONTENT_LENGTH], '\0', &number) && number != t->file->size) {
        return dnk_hub_fail(err, DNK_IO_ERROR,
                            "the server sent %" PRIu64 " bytes for %s, which has %" PRIu64
                            "; a proxy or a login page may be in the way",
                            number, t->file->name, t->file->size);
    }
    return start_over(t, err);
}

static dnk_status write_body(void *user_data, const dnk_hub_reply *reply, const char *bytes, size_t size,
                             dnk_error *err) {
    transfer *t = user_data;
    const dnk_status status = t->accepted ? DNK_OK : accept_reply(t, reply, err);
    if (status != DNK_OK) return status;
    if (size > t->file->size - t->size) {
        start_over(t, NULL);
        return dnk_hub_fail(err, DNK_IO_ERROR, "the server sent more than the %" PRIu64 " bytes of %s", t->file->size,
                            t->file->name);
    }
    while (size > 0) {
        const ssize_t written = pwrite(t->descriptor, bytes, size, (off_t)t->size);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return dnk_hub_fail_file(err, "write", &t->path);
        bytes += written;
        size -= (size_t)written;
        t->size += (uint64_t)written;
    }
    dnk_hub_progress_update(t->reporter, t->size);
    return DNK_OK;
}

/* Each attempt starts at the Hub, because the signed address of a file server expires. */
static dnk_status receive(transfer *t, dnk_error *err) {
    uint64_t furthest = t->size;
    for (int retry = 0; t->size < t->file->size; retry++) {
        const dnk_hub_request request = {.body = write_body, .user_data = t, .offset = t->size};
        dnk_hub_reply reply;
        t->accepted = false;
        t->is_joined = t->size > 0;
        dnk_status status = dnk_hub_remote_send(t->remote, t->file->commit, t->file->name, request, &reply, err);
        if (status != DNK_OK && !reply.transient) return status;
        if (t->size == t->file->size) break;
        if (status == DNK_OK) status = dnk_hub_fail(err, DNK_IO_ERROR, "the server cut %s short", t->file->name);

        /* Only new ground counts as progress, or a server that ignores ranges could keep us here for ever. */
        if (t->size > furthest) {
            furthest = t->size;
            retry = 0;
        }
        if (retry == DNK_HUB_MAX_RETRIES) return status;
        status = dnk_hub_remote_back_off(t->remote, &reply, retry, err);
        if (status != DNK_OK) return status;
    }
    return DNK_OK;
}

static dnk_status digest_file(const transfer *t, EVP_MD_CTX *context, dnk_error *err) {
    char chunk[1 << 16];
    for (uint64_t offset = 0; offset < t->size;) {
        if (dnk_hub_is_cancelled(t->reporter)) return dnk_hub_fail_cancelled(err);
        const ssize_t size = pread(t->descriptor, chunk, sizeof chunk, (off_t)offset);
        if (size < 0) return dnk_hub_fail_file(err, "read", &t->path);
        if (size == 0) break;
        EVP_DigestUpdate(context, chunk, (size_t)size);
        offset += (uint64_t)size;
    }
    return DNK_OK;
}

/* Reads the file back, so that it is the bytes on disk that are judged. */
static dnk_status check_hash(const transfer *t, bool *out_matches, dnk_error *err) {
    const bool is_git = strlen(t->file->hash) == DNK_HUB_SHA1_DIGITS;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || !EVP_DigestInit_ex(context, is_git ? EVP_sha1() : EVP_sha256(), NULL)) {
        EVP_MD_CTX_free(context);
        return dnk_hub_fail(err, DNK_UNSUPPORTED, "libcrypto cannot compute %s", is_git ? "SHA-1" : "SHA-256");
    }
    if (is_git) {
        char header[32];
        const int length = snprintf(header, sizeof header, "blob %" PRIu64, t->size);
        EVP_DigestUpdate(context, header, (size_t)length + 1);
    }
    const dnk_status status = digest_file(t, context, err);
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned digest_size = 0;
    EVP_DigestFinal_ex(context, digest, &digest_size);
    EVP_MD_CTX_free(context);

    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; i < digest_size; i++) snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    *out_matches = strcmp(hex, t->file->hash) == 0;
    return status;
}

/* A wrong hash may be the fault of bytes from an earlier attempt, so it earns a joined file one fresh start. */
static dnk_status receive_checked(transfer *t, dnk_error *err) {
    for (bool is_second = false;; is_second = true) {
        bool matches = false;
        dnk_status status = receive(t, err);
        if (status == DNK_OK) status = check_hash(t, &matches, err);
        if (status != DNK_OK || matches) return status;
        const bool try_again = t->is_joined && !is_second;
        status = start_over(t, err);
        if (status != DNK_OK) return status;
        if (!try_again) {
            return dnk_hub_fail(err, DNK_IO_ERROR, "%s arrived with the wrong hash, and was discarded", t->file->name);
        }
        dnk_hub_note(t->reporter, "The resumed %s has the wrong hash; downloading it afresh", t->file->name);
    }
}

static dnk_status download_blob(dnk_hub_remote *remote, const dnk_hub_cache *cache, const dnk_hub_file *file,
                                bool is_locked, dnk_error *err) {
    const dnk_hub_path blob = dnk_hub_cache_path(cache, "blobs/%s", file->hash);
    struct stat info;
    if (stat(blob.text, &info) == 0 && (uint64_t)info.st_size == file->size) return DNK_OK;

    /* Without a lock, another process or thread may be writing the usual name. */
    transfer t = {.remote = remote, .reporter = remote->http.reporter, .file = file};
    t.path = is_locked ? dnk_hub_cache_path(cache, "blobs/%s.incomplete", file->hash)
                       : dnk_hub_cache_path(cache, "blobs/%s.%ld.incomplete", file->hash, syscall(SYS_gettid));
    dnk_status status = dnk_hub_open_file(&t.path, &t.descriptor, err);
    if (status != DNK_OK) return status;
    if (fstat(t.descriptor, &info) == 0 && (uint64_t)info.st_size <= file->size) {
        t.size = (uint64_t)info.st_size;
        t.is_joined = t.size > 0;
    } else {
        status = start_over(&t, err);
    }

    dnk_hub_progress_begin(t.reporter, file->name, t.size, file->size);
    if (status == DNK_OK) status = receive_checked(&t, err);
    if (status == DNK_OK && (fsync(t.descriptor) != 0 || rename(t.path.text, blob.text) != 0)) {
        status = dnk_hub_fail_file(err, "write", &blob);
    }
    dnk_hub_progress_end(t.reporter, status == DNK_OK);
    if (status != DNK_OK && (t.size == 0 || !is_locked)) unlink(t.path.text);
    close(t.descriptor);
    return status;
}

dnk_status dnk_hub_download(dnk_hub_remote *remote, const dnk_hub_cache *cache, const dnk_hub_file *file,
                            dnk_error *err) {
    int lock = -1;
    dnk_status status = dnk_hub_cache_lock(cache, file->hash, file->name, remote->http.reporter, &lock, err);
    if (status == DNK_OK && dnk_hub_cache_find(cache, file->commit, file->name) != DNK_HUB_PRESENT) {
        status = download_blob(remote, cache, file, lock >= 0, err);
        if (status == DNK_OK) status = dnk_hub_cache_link(cache, file->hash, file->commit, file->name, err);
    }
    if (lock >= 0) close(lock);
    return status;
}
