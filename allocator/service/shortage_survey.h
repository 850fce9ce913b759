// Gathers, from all the pools on a GPU, what the message of a failed request tells.
#pragma once

#include "allocator/service/pool_table.h"

namespace forebay {

// `pools` includes `served`, which was asked. With no lock held.
Shortage SurveyShortage(ServedPool& served, const Request& request, Pools pools);

}  // namespace forebay
