#include "cli/actions.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "server/routes.h"

namespace kume::cli {

ExitStatus test_alert(const Arguments& arguments) {
  const api::ClientResult<api::Client> client = find_supervisor(arguments);
  if (!client) return fail(client.error());
  const api::ClientResult<api::Outcome> outcome = client->post(std::string(server::kTestAlertPath), "{}");
  if (!outcome) return fail(outcome.error());
  outcome->status == ExitStatus::ok ? print(safe_lines(outcome->message) + '\n')
                                    : print_stderr(outcome->message);
  return outcome->status;
}

}  // namespace kume::cli
