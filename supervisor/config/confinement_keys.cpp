#include <charconv>
#include <cmath>

#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"

// The keys `resources` and `sandbox`.
namespace kume::config {
namespace {

using namespace types;

constexpr int kMaxTasks = 4'194'304;  // the kernel's

Type<int> cores() {
  return {{"number of cores", R"({"type":["number","string"]})"},
          [](const Node& node, Reader& reader, int& millicores) -> Result<> {
            const std::string word = KUME_TRY(reader.word(node));
            double number = 0;
            const char* end = word.data() + word.size();
            if (std::from_chars(word.data(), end, number).ptr != end || std::isnan(number) || number < 0.01 ||
                number > 8192)
              return error("expected a number of cores from 0.01 to 8192, such as 0.5 or 2, not {}",
                           quote(word));
            millicores = static_cast<int>(std::lround(number * 1000));
            return {};
          }};
}

}  // namespace

Type<std::optional<Resources>> resources_type() {
  static const Table<Resources> table(
      "resources", "Resources keys",
      {{"memory", &Resources::memory, size(4'000'000), kNone,
        "The kernel kills a worker that needs more than this. It gets no swap."},
       {"cpu", &Resources::millicores, cores(), kNone, "A worker that wants more than this waits."},
       {"tasks", &Resources::tasks, integer(1, kMaxTasks), kNone,
        "Processes and threads. A `fork` beyond this fails."}});
  return through<std::optional<Resources>>(
      table.type(), [](Resources given, std::optional<Resources>& value) {
        value = given == Resources{} ? std::nullopt : std::optional(given);
      });
}

Type<std::optional<Sandbox>> sandbox_type() {
  static const Table<Sandbox> table(
      "sandbox", "Sandbox keys",
      {{"writable", &Sandbox::writable, list(path()), kNone,
        "Files and directories that it may change, besides `$KUME_STATE_DIR` and `$TMPDIR`."},
       {"readable", &Sandbox::readable, optional(list(path())), described("everything"),
        "What it may read and execute, besides its program, the system's directories and what is "
        "writable."}});
  const Type<bool> flag = boolean();
  return {any_of("boolean, or " + table.shape().title, {flag.shape, table.shape()}),
          [flag](const Node& node, Reader& reader, std::optional<Sandbox>& value) -> Result<> {
            if (node.kind == Node::Kind::map) return table.read(node, reader, value.emplace());
            bool wanted = false;
            if (!flag.read(node, reader, wanted))
              return expected("true, false, or the keys writable and readable", node);
            value = wanted ? std::optional(Sandbox{}) : std::nullopt;
            return {};
          }};
}

}  // namespace kume::config
