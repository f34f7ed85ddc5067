/* sample_tokens LOGITS.f32 TEMPERATURE TOP_K TOP_P MIN_P DRAWS: prints each token drawn, one to a line. */
#include <stdio.h>
#include <stdlib.h>

#include "generate/sampler.h"
#include "platform/file.h"

int main(int argc, char **argv) {
    if (argc != 7) return 2;
    const dnk_reply_options options = {.temperature = strtof(argv[2], NULL),
                                       .top_k = (uint32_t)strtoul(argv[3], NULL, 10),
                                       .top_p = strtof(argv[4], NULL),
                                       .min_p = strtof(argv[5], NULL)};
    dnk_error err;
    dnk_bytes logits = {0};
    dnk_sampler *sampler = NULL;
    dnk_status status = dnk_file_map(argv[1], UINT32_MAX, &logits, &err);
    if (status == DNK_OK) status = dnk_sampler_create(&options, logits.size / sizeof(float), &sampler, &err);
    for (size_t left = strtoul(argv[6], NULL, 10); left > 0 && status == DNK_OK; left--) {
        int32_t token = 0;
        status = dnk_sampler_pick(sampler, (const float *)logits.data, &token, &err);
        if (status == DNK_OK) printf("%d\n", (int)token);
    }
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    dnk_sampler_destroy(sampler);
    dnk_file_unmap(logits);
    return status != DNK_OK;
}
