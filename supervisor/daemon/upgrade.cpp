#include "daemon/upgrade.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include <cstdio>
#include <sstream>

#include "common/environment.h"
#include "common/file.h"
#include "keeper/exec_state.h"
#include "os/self.h"

namespace kume::daemon {
namespace {

using namespace std::chrono_literals;

// Its value is PID:LOCK_FD:SITE_DIR:CONFIG.
constexpr const char* kUpgradeVariable = "KUME_UPGRADE";
constexpr std::string_view kAccepted = "kume reads this state: ";
constexpr std::string_view kReadsExecState = "kume takes the state across execve\n";

Result<uint32_t> start_check(Context& context, Errands& errands, const CommandLine& command,
                             const std::function<void(const Result<NewProgram>&)>& done) {
  const Fd input = KUME_TRY(memory_file(pack(context.keeper)));
  const auto output = std::make_shared<Fd>(KUME_TRY(memory_file()));
  os::SpawnRequest request{.program = command.program,
                           .arguments = {command.program, kCheckStateArgument},
                           .environment = context.surroundings.host.environment,
                           .dir = "/",
                           .fds = {input.get(), output->get(), output->get()}};

  return errands.run(std::move(request), 20s, [output, done](const std::optional<std::string>& failure) {
    std::string said(1000, '\0');
    said.resize(std::max<ssize_t>(::pread(output->get(), said.data(), said.size(), 0), 0));
    while (said.ends_with('\n')) said.pop_back();
    const size_t mark = said.find(kAccepted);
    if (!failure && mark != std::string::npos)
      return done(
          NewProgram{said.substr(mark + kAccepted.size()), said.find(kReadsExecState) != std::string::npos});
    done(error("it {}{}{}", failure.value_or("is not a Kume supervisor"), said.empty() ? "" : ": ", said));
  });
}

}  // namespace

CommandLine own_command_line() {
  CommandLine command{.program = os::absolute_path(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)))};
  const auto text = read_file("/proc/self/cmdline", size_t{8} << 20);
  std::istringstream words(text ? *text : command.program);
  for (std::string word; std::getline(words, word, '\0');) command.arguments.push_back(word);
  return command;
}

void check_new_program(Context& context, Errands& errands, const CommandLine& command,
                       const std::function<void(const Result<NewProgram>&)>& done) {
  if (const auto started = start_check(context, errands, command, done); !started) done(started.error());
}

int check_state() {
  const auto check = []() -> Result<> {
    const std::string document = KUME_TRY(read_file("/dev/stdin", size_t{1} << 30));
    keeper::Records records = KUME_TRY(unpack(document));
    KUME_TRY(restore(std::move(records)));
    return {};
  };
  const auto checked = check();
  fmt::print("{}\n", checked ? fmt::format("{}{}{}", kReadsExecState, kAccepted, KUME_VERSION)
                             : checked.error().message);
  return checked ? 0 : 1;
}

Error execute_new_program(const Context& context, const os::InstanceLock& claim, const CommandLine& command,
                          keeper::ExecState* state) {
  std::vector<char*> arguments;
  arguments.reserve(command.arguments.size() + 1);
  for (const std::string& argument : command.arguments)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  std::string handover = fmt::format("{}={}:{}:{}:{}", kUpgradeVariable, ::getpid(), claim.lock.get(),
                                     claim.runtime_dir.path, claim.runtime_dir.config);
  std::vector<char*> variables{handover.data()};
  std::vector<int> kept{claim.lock.get()};
  if (state != nullptr) {
    variables.push_back(state->variable.data());
    kept.insert(kept.end(), state->fds.begin(), state->fds.end());
  }
  for (char** entry = environ; *entry != nullptr; ++entry) variables.push_back(*entry);
  variables.push_back(nullptr);

  for (const int fd : kept) ::fcntl(fd, F_SETFD, 0);
  ::setrlimit(RLIMIT_NOFILE, &context.surroundings.open_files);
  ::execve(command.program.c_str(), arguments.data(), variables.data());
  Error failure = errno_error("cannot execute {}", command.program);
  os::raise_file_limit();
  for (const int fd : kept) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return failure;
}

std::optional<os::InstanceLock> claim_after_upgrade() {
  std::istringstream fields{std::string(environment(kUpgradeVariable))};
  ::unsetenv(kUpgradeVariable);
  pid_t pid = 0;
  int lock = -1;
  char colon = 0;
  os::RuntimeDir runtime_dir{.owner = ::geteuid()};
  if (!(fields >> pid >> colon >> lock >> colon) || pid != ::getpid()) return std::nullopt;
  std::getline(fields, runtime_dir.path, ':');
  std::getline(fields, runtime_dir.config, '\0');
  ::fcntl(lock, F_SETFD, FD_CLOEXEC);
  return os::InstanceLock{std::move(runtime_dir), Fd(lock)};
}

}  // namespace kume::daemon
