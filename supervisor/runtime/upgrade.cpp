#include "runtime/upgrade.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include <cstdio>
#include <sstream>

#include "common/environment.h"
#include "common/file.h"
#include "os/self.h"
#include "runtime/state/saved.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

// Its value is PID:LOCK_FD:RUNTIME_DIR:CONFIG.
constexpr const char* kUpgradeVariable = "KUME_UPGRADE";
constexpr std::string_view kAccepted = "kume reads this state: ";

}  // namespace

CommandLine own_command_line() {
  CommandLine command{.program = os::absolute_path(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)))};
  const auto text = read_file("/proc/self/cmdline", size_t{8} << 20);
  std::istringstream words(text ? *text : command.program);
  for (std::string word; std::getline(words, word, '\0');) command.arguments.push_back(word);
  return command;
}

void check_new_program(HelperProcesses& helpers, const CommandLine& command,
                       const config::Environment& environment, std::string state,
                       const std::function<void(const Result<std::string>&)>& done) {
  auto file = memory_file();
  if (!file) return done(file.error());
  const auto output = std::make_shared<Fd>(*std::move(file));
  const os::SpawnRequest request{.program = command.program,
                                 .arguments = {command.program, kCheckStateArgument},
                                 .environment = environment,
                                 .dir = "/",
                                 .fds = {-1, output->get(), output->get()}};
  const auto judge = [output, done](const std::optional<core::Ending>& failure) {
    if (failure && std::holds_alternative<StartError>(*failure))
      return done(Error{std::get<StartError>(*failure).message});
    std::string said(1000, '\0');
    said.resize(std::max<ssize_t>(::pread(output->get(), said.data(), said.size(), 0), 0));
    while (said.ends_with('\n')) said.pop_back();
    const size_t mark = said.find(kAccepted);
    if (!failure && mark != std::string::npos) return done(said.substr(mark + kAccepted.size()));
    done(error("it {}{}{}", failure ? describe(*failure).reason : "is not a Kume supervisor",
               said.empty() ? "" : ": ", said));
  };
  helpers.run({"upgrade", [request] { return Result<os::SpawnRequest, StartError>(request); }, 20s,
               std::move(state), std::nullopt, judge});
}

int check_state() {
  const auto check = []() -> Result<> {
    const std::string document = KUME_TRY(read_file("/dev/stdin", size_t{1} << 30));
    keeper::Records records = KUME_TRY(unpack(document));
    KUME_TRY(restore(std::move(records)));
    return {};
  };
  const auto checked = check();
  fmt::print("{}\n", checked ? fmt::format("{}{}", kAccepted, KUME_VERSION) : checked.error().message);
  return checked ? 0 : 1;
}

Error execute_new_program(const CommandLine& command, const os::InstanceLock& instance,
                          const rlimit& open_files, keeper::ExecState& state) {
  std::vector<char*> arguments;
  arguments.reserve(command.arguments.size() + 1);
  for (const std::string& argument : command.arguments)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  std::string handover = fmt::format("{}={}:{}:{}:{}", kUpgradeVariable, ::getpid(), instance.lock.get(),
                                     instance.runtime_dir.path, instance.runtime_dir.config);
  std::vector<char*> variables{handover.data(), state.variable.data()};
  std::vector<int> kept = state.fds;
  kept.push_back(instance.lock.get());
  for (char** entry = environ; *entry != nullptr; ++entry) variables.push_back(*entry);
  variables.push_back(nullptr);

  for (const int fd : kept) ::fcntl(fd, F_SETFD, 0);
  ::setrlimit(RLIMIT_NOFILE, &open_files);
  ::execve(command.program.c_str(), arguments.data(), variables.data());
  Error failure = errno_error("cannot execute {}", command.program);
  os::raise_file_limit();
  for (const int fd : kept) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return failure;
}

std::optional<os::InstanceLock> lock_after_upgrade() {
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

}  // namespace kume::runtime
