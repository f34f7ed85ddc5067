/* A SentencePiece-style tokenizer.json of a dozen tokens, for tests. */
#ifndef DNK_TESTS_SAMPLE_TOKENIZER_H
#define DNK_TESTS_SAMPLE_TOKENIZER_H

#include "support/folder.h"

/* MARK stands for a space. C3 and A9 are the bytes of "é". END is the special token "<|end|>". */
enum { ID_UNK, ID_BOS, ID_EOS, ID_MARK, ID_A, ID_B, ID_AB, ID_MARK_AB, ID_C3, ID_A9, ID_NUL, ID_END, ID_COUNT };

/* A new folder that holds only that file. */
dnk_path sample_tokenizer_create(void);

/* Writes the file again, with the first occurrence of `from` replaced. */
void sample_tokenizer_change(const dnk_path *folder, const char *from, const char *to);

#endif
