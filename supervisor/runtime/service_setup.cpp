#include "runtime/service_setup.h"

#include <unistd.h>

#include "os/proc.h"
#include "runtime/state/saved_format.h"

namespace kume::runtime {

struct SetupMessage {
  config::Service spec;
  std::string release;  // encoded, or empty
  config::Environment environment;
  std::string bin_dir;
  std::string default_state_dir;
  std::string state_dir;
  bool is_init = false;
  uint64_t soft_open_files = 0;
  uint64_t hard_open_files = 0;
  unsigned umask = 0;
  bool has_variables = false;
};
KUME_SAVED(SetupMessage, spec, release, environment, bin_dir, default_state_dir, state_dir, is_init,
           soft_open_files, hard_open_files, umask, has_variables)

namespace {

// umask(2) can only tell it by changing it, under the other threads.
unsigned own_umask() {
  char buffer[256];
  return os::number_after(os::read_proc(::getpid(), "status", buffer), "\nUmask:", 8);
}

void remove_variables(config::Process& process) {
  process.env.clear();
  process.ready_probe.reset();  // its headers may hold a token
}

}  // namespace

std::string encode_setup(const config::Service& spec, const Release* release, const HostInfo& host,
                         bool with_variables) {
  SetupMessage message{.spec = spec,
                       .release = release != nullptr ? keeper::codec::encode(*release) : "",
                       .environment = host.host.environment,
                       .bin_dir = host.host.bin_dir,
                       .default_state_dir = host.host.state_dir,
                       .state_dir = host.state_dir,
                       .is_init = host.host.is_init,
                       .soft_open_files = host.open_files.rlim_cur,
                       .hard_open_files = host.open_files.rlim_max,
                       .umask = own_umask(),
                       .has_variables = with_variables};
  if (!with_variables) {
    message.environment.clear();
    message.spec.policy.health.reset();
    remove_variables(message.spec.process);
    if (release != nullptr) {
      Release bare{
          .account = release->account, .location = release->location, .state_dir = release->state_dir};
      bare.process = release->process;
      remove_variables(bare.process);
      message.release = keeper::codec::encode(bare);
    }
  }
  return keeper::codec::encode(message);
}

Result<ServiceSetup> decode_setup(std::string_view json) {
  SetupMessage message = KUME_TRY(keeper::codec::decode<SetupMessage>(json));
  ServiceSetup setup{.spec = std::move(message.spec),
                     .host = {.host = {.environment = std::move(message.environment),
                                       .bin_dir = std::move(message.bin_dir),
                                       .state_dir = std::move(message.default_state_dir),
                                       .is_init = message.is_init},
                              .state_dir = std::move(message.state_dir),
                              .open_files = {message.soft_open_files, message.hard_open_files}},
                     .umask = message.umask,
                     .has_variables = message.has_variables};
  if (!message.release.empty()) setup.release = KUME_TRY(keeper::codec::decode<Release>(message.release));
  return setup;
}

}  // namespace kume::runtime
