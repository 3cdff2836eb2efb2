#pragma once

#include <span>
#include <string>

#include "drill/steps.h"

namespace kume::drill {

std::string table_head();
std::string table_row(const StepResult& result);
// What follows the table: each broken promise with the causes of loss, or that all were kept.
std::string verdict(std::span<const StepResult> results);

bool all_kept(std::span<const StepResult> results);
std::string json_report(const Drill& drill, std::span<const StepResult> results);

}  // namespace kume::drill
