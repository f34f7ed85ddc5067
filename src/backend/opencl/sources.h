/* The files of kernels/, which cmake/embed_kernels.cmake puts in the library. */
#ifndef DNK_BACKEND_OPENCL_SOURCES_H
#define DNK_BACKEND_OPENCL_SOURCES_H

typedef struct dnk_cl_source {
    const char *file;
    const unsigned char *text; /* Ends in a NUL. */
} dnk_cl_source;

/* A NULL file ends the list. */
extern const dnk_cl_source dnk_cl_sources[];

/* A hash of them all, as text. */
extern const char dnk_cl_sources_digest[];

#endif
