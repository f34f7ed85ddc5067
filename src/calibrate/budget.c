/* A greedy knapsack: of all the moves to a form with more bits, the one that saves most for each byte is taken next. */
#include "calibrate/study.h"

typedef struct move {
    size_t first; /* Subjects [first, end) take this form. */
    size_t end;
    size_t form;
    int64_t bytes;
    double worth;
} move;

static move consider(const dnk_subject *subjects, size_t count, size_t first, size_t form) {
    move m = {first, first + 1, form, 0, 0};
    if (m.end < count && subjects[m.end].follows) m.end++;
    for (const dnk_subject *subject = subjects + first; subject < subjects + m.end; subject++) {
        const dnk_subject_form *now = &subject->forms[subject->chosen];
        m.bytes += (int64_t)subject->forms[form].bytes - (int64_t)now->bytes;
        m.worth += subject->sensitivity * (now->loss - subject->forms[form].loss);
    }
    m.worth /= (double)(m.bytes > 0 ? m.bytes : 1);
    return m;
}

void dnk_budget_spend(dnk_subject *subjects, size_t count, uint64_t budget) {
    int64_t left = (int64_t)budget;
    for (size_t i = 0; i < count; i++) {
        subjects[i].chosen = 0;
        left -= (int64_t)subjects[i].forms[0].bytes;
    }
    for (;;) {
        move best = {0};
        for (size_t i = 0; i < count; i++) {
            for (size_t form = subjects[i].chosen + 1; form < subjects[i].form_count && !subjects[i].follows; form++) {
                const move m = consider(subjects, count, i, form);
                if ((m.bytes <= left || m.bytes <= 0) && m.worth > best.worth) best = m;
            }
        }
        if (best.end == 0) return;
        for (size_t i = best.first; i < best.end; i++) subjects[i].chosen = best.form;
        left -= best.bytes;
    }
}
