/* Opens test models, and holds a sequence against a fresh one-chunk run on the reference device in float32. */
#ifndef DNK_TESTS_JUDGE_H
#define DNK_TESTS_JUDGE_H

#include "platform/file.h"

/* Float32 weights and cache on 2 threads, unless `options` says otherwise. Fills in struct_size. */
dnk_model *judge_open(const dnk_path *folder, dnk_model_options options);

/* The model that the functions below take as `judge`. */
dnk_model *judge_create(const dnk_path *folder);

/* Asserts that `logits`, float[rows][vocabulary], are those of the last `rows` tokens, within 1e-4 of the largest. */
void judge_logits(const dnk_model *judge, const int32_t *tokens, size_t count, size_t rows, const float *logits);

/* Asserts that the sequence holds exactly `tokens`, and has their logits. */
void judge_sequence(const dnk_model *judge, dnk_sequence *sequence, const int32_t *tokens, size_t count);

/* Seeded ids that a tiny model accepts. */
void judge_make_tokens(uint64_t seed, int32_t *tokens, size_t count);

#endif
