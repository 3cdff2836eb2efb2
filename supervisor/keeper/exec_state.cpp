#include "keeper/exec_state.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <sstream>

#include "common/environment.h"
#include "common/file.h"
#include "keeper/codec.h"

namespace kume::keeper {

KUME_SAVED(BorrowedRecord, value, fds)

namespace {

// Its value is our pid and then the fds of the document, the keeper's handle and the connection.
constexpr const char* kVariable = "KUME_UPGRADE_STATE";

Fd own(int inherited) {
  ::fcntl(inherited, F_SETFD, FD_CLOEXEC);
  return Fd(inherited);
}

}  // namespace

Result<ExecState> write_exec_state(const BorrowedRecords& records, pid_t keeper, int connection) {
  ExecState state{Fd(::memfd_create("kume", MFD_CLOEXEC)), os::open_process(keeper)};
  if (!state.document || !state.keeper) return errno_error("cannot pass on the state");
  KUME_TRY(write_all(state.document.get(), codec::encode(records)));
  state.fds = {state.document.get(), state.keeper.get(), connection};
  state.variable = fmt::format("{}={} {} {} {}", kVariable, ::getpid(), state.document.get(),
                               state.keeper.get(), connection);
  for (const auto& [key, record] : records) {
    for (const auto& [name, fd] : record.fds) state.fds.push_back(fd);
  }
  return state;
}

Result<std::optional<Inheritance>> read_exec_state() {
  std::istringstream fields{std::string(environment(kVariable))};
  ::unsetenv(kVariable);
  pid_t pid = 0;
  int document = -1;
  int keeper = -1;
  int connection = -1;
  if (!(fields >> pid >> document >> keeper >> connection) || pid != ::getpid())
    return std::optional<Inheritance>();

  const Fd file(document);
  const std::string text = KUME_TRY(read_file(fmt::format("/proc/self/fd/{}", file.get()), size_t{1} << 30));
  BorrowedRecords records = KUME_TRY(codec::decode<BorrowedRecords>(text));
  Inheritance inheritance{.keeper = own(keeper), .connection = own(connection)};
  for (auto& [key, passed] : records) {
    Record& record = inheritance.records[key] = {std::move(passed.value)};
    for (const auto& [name, fd] : passed.fds) record.fds[name] = own(fd);
  }
  return std::optional(std::move(inheritance));
}

}  // namespace kume::keeper
