/* A build for fuzzing takes the second value of a few constants. docs/fuzzing.md lists them. */
#ifndef DNK_BASE_FUZZING_H
#define DNK_BASE_FUZZING_H

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define DNK_OR_FUZZING(usual, fuzzing) (fuzzing)
#else
#define DNK_OR_FUZZING(usual, fuzzing) (usual)
#endif

#endif
