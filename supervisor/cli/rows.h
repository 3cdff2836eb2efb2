#pragma once

#include <string>
#include <vector>

#include "cli/table.h"
#include "cli/view.h"

// What `status` and `top` both show.
namespace kume::cli {

std::string span_text(double seconds);

// A row for each service, with the sums of its workers' usage.
Table service_table(const View& view);

Table worker_table();
void add_workers(Table& table, const View::Service& service);

// Why workers are down, with the last output and the next try. Workers that fail alike share an entry.
std::vector<std::string> trouble_lines(const View::Service& service, bool colour);

}  // namespace kume::cli
