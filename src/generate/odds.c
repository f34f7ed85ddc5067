#include "generate/odds.h"

#include <math.h>

#include "base/size.h"

static const float prior_weight = 4;
static const float memory = 24;    /* Outcomes, after which older ones fade. */
static const float margin = 1.08F; /* Both prices and chances are estimates. */

dnk_odds dnk_odds_start(float prior) {
    return (dnk_odds){prior, prior_weight};
}

void dnk_odds_record(dnk_odds *odds, bool held) {
    odds->weight = fminf(odds->weight + 1, memory);
    odds->chance += ((float)held - odds->chance) / odds->weight;
}

static float price_of(const dnk_step_price *price, size_t rows) {
    if (rows <= price->few_rows) return 1 + price->few_extra * (float)(rows - 1);
    return price->many_base + price->many_each * (float)rows;
}

size_t dnk_wager_best(const dnk_wager *wager) {
    if (wager->price->few_rows == 0) return 0;
    size_t best = 0;
    float best_rate = margin / (1 + wager->guess_cost * (float)wager->made);
    float reach = 1;
    float tokens = 1;
    for (size_t count = 1; count <= wager->count; count++) {
        reach *= wager->chances[count - 1];
        tokens += reach;
        const float cost = price_of(wager->price, 1 + count) + wager->guess_cost * (float)dnk_max(count, wager->made);
        if (tokens > best_rate * cost) {
            best = count;
            best_rate = tokens / cost;
        }
    }
    return best;
}
