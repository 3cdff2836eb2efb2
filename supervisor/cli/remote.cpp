#include "cli/remote.h"

#include "common/file.h"

namespace kume::cli {

api::ClientResult<api::Client> find_supervisor(const Arguments& arguments) {
  if (!arguments.lookup_error.empty()) {
    using enum api::ClientError::Kind;
    return api::ClientError(Error{arguments.lookup_error},
                            arguments.nothing_found ? no_supervisor : bad_request);
  }
  const std::string config = arguments.config();
  api::ClientResult<api::Client> client = api::Client::find(config);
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
  } else if (!path_exists(config) && errno == ENOENT) {
    message += ", and there is no such file; name a service, or the configuration with -c; `ls` shows both";
  }
  return api::ClientError(Error{message}, api::ClientError::Kind::no_supervisor);
}

api::ClientResult<std::string> get(const Arguments& arguments, const std::string& target) {
  api::ClientResult<std::string> answer = KUME_TRY(find_supervisor(arguments)).get(target);
  // If it has just died, the error should say what has become of its workers.
  if (!answer && answer.error().kind == api::ClientError::Kind::no_supervisor)
    KUME_TRY(find_supervisor(arguments));
  return answer;
}

api::ClientResult<std::string> get_for_services(const Arguments& arguments, std::string target) {
  target += '?';
  for (const std::string& glob : arguments.operands) target += "service=" + api::query_value(glob) + '&';
  target.pop_back();
  return get(arguments, target);
}

}  // namespace kume::cli
