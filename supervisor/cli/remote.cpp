#include "cli/remote.h"

#include <unistd.h>

namespace kume::cli {

Result<control::Client> find_supervisor(const Arguments& arguments) {
  const std::string config = arguments.config();
  Result<control::Client> client = control::Client::find(config);
  const os::Presence presence = client ? os::presence(client->runtime_dir()) : os::Presence::none;
  if (presence == os::Presence::supervised) return client;
  std::string message = "no supervisor is running for " + config;
  if (presence == os::Presence::unsupervised) {
    message +=
        ", but its workers are running unsupervised; start it again to adopt them, or stop them with "
        "`shutdown`";
  } else if (presence == os::Presence::abandoned) {
    message +=
        "; it died with its keeper, and workers may be left unsupervised: starting it again or `shutdown` "
        "stops them";
  } else if (::access(config.c_str(), F_OK) != 0 && errno == ENOENT) {
    message += ", and there is no such file; name the configuration with -c";
  }
  return Error{message, control::kNoSupervisor};
}

Result<std::string> ask(const Arguments& arguments, const std::string& target) {
  Result<std::string> answer = KUME_TRY(find_supervisor(arguments)).get(target);
  // It may have died this very moment.
  if (!answer && answer.error().code == control::kNoSupervisor) KUME_TRY(find_supervisor(arguments));
  return answer;
}

Result<std::string> ask_about_services(const Arguments& arguments, std::string target) {
  target += '?';
  for (const std::string& glob : arguments.operands) target += "service=" + control::query_value(glob) + '&';
  target.pop_back();
  return ask(arguments, target);
}

}  // namespace kume::cli
