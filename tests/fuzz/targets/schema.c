/* The part "schema" is compiled, and a reply walks through it by the bytes of "text" where they are allowed, and at
 * random elsewhere. Some token must always be left, the mask must agree with the matcher, and the end must be JSON. */
#include <math.h>
#include <stdlib.h>

#include "api/tokenizer.h"
#include "base/random.h"
#include "constrain/constraint.h"
#include "fuzz/fuzz.h"
#include "support/tiny_tokenizer.h"

enum { TOKENS = 280, STEPS = 40 };

static void require_json(dnk_str text) {
    json_error_t error;
    json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    /* These two are limits of Jansson. */
    require(value || json_error_code(&error) == json_error_numeric_overflow ||
            json_error_code(&error) == json_error_null_byte_in_key);
    json_decref(value);
}

static int32_t choose(const float *masked, dnk_random *random) {
    static const char favourites[] = "\"\"]}]},\\ud.0";
    int32_t token = TINY_FIRST_BYTE + favourites[dnk_random_next(random) % strlen(favourites)];
    if (masked[token] == -INFINITY) token = (int32_t)(dnk_random_next(random) % TOKENS);
    while (masked[token] == -INFINITY) token = (token + 33) % TOKENS;
    return token;
}

static void walk(dnk_constraint *constraint, dnk_str lead, dnk_random random) {
    static const float logits[TOKENS];
    dnk_buffer reply = {0};
    for (size_t i = 0; i < lead.size; i++) {
        if (dnk_constraint_advance(constraint, TINY_FIRST_BYTE + (uint8_t)lead.data[i])) {
            dnk_buffer_append(&reply, &lead.data[i], 1);
        }
    }
    for (int step = 0; step < STEPS; step++) {
        float masked[TOKENS];
        require(dnk_constraint_mask(constraint, logits, 0, masked));
        if (masked[TINY_EOS] != -INFINITY) require_json(dnk_buffer_str(&reply));
        const int32_t other = (int32_t)(dnk_random_next(&random) % TOKENS), token = choose(masked, &random);
        require(masked[other] != -INFINITY || !dnk_constraint_advance(constraint, other));
        require(dnk_constraint_advance(constraint, token));
        if (token == TINY_EOS) break;
        size_t size = 0;
        const char *piece = dnk_tokenizer_token(fuzz_tokenizer(), token, &size);
        dnk_buffer_append(&reply, piece, size);
    }
    dnk_buffer_free(&reply);
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    size_t size = 0;
    char *schema = fuzz_text(&parts, "schema", NULL), *lead = fuzz_text(&parts, "text", &size);
    const dnk_lexicon lexicon = {dnk_text_vocabulary(fuzz_tokenizer()), &(int32_t){TINY_EOS}, 1};
    dnk_constraint *constraint = NULL;
    const bool used = schema && fuzz_passed(dnk_constraint_parse(lexicon, TOKENS, schema, &constraint, &test_error));
    if (used) walk(constraint, (dnk_str){lead, size}, (dnk_random){input.size});
    dnk_constraint_destroy(constraint);
    free(schema);
    free(lead);
    return used;
}
