// What a site, as a hypothesis has left it, says that its output holds.
#pragma once

#include "analysis/defects/site.h"

// Call it once the hypothesis has made its changes.
void ob_site_settle(ob_site *site);

// The intervals of the `count` elements at `spots`, or of all with NULL `spots`, in `arena`. NULL
// if the oracle refuses the changed op. It adds an estimate of its time, in nanoseconds, to `work`.
ob_interval *ob_site_forecast(ob_site *site, ob_choice choice, const size_t *spots, size_t count,
                              ob_arena *arena, double *work);

// The rules that could round the changed op, once all of it has been forecast.
size_t ob_site_offers(const ob_site *site, const ob_offer **out_offers);

// An estimate of the time that the oracle takes for the whole op.
double ob_site_cost(const ob_site *site);
