#pragma once

#include <span>
#include <string>

#include "drill/steps.h"

namespace kume::drill {

std::string table_head();
std::string table_row(const Finding& finding);
// What follows the table: each broken promise with the causes of loss, or that all were kept.
std::string verdict(std::span<const Finding> findings);

bool all_kept(std::span<const Finding> findings);
std::string json_report(const Drill& drill, std::span<const Finding> findings);

}  // namespace kume::drill
