#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/result.h"

namespace kume::os {

// Who a process runs as.
struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;
  std::string home;
  std::string shell;
};

// Each is a name or a number. An empty user is the caller; an empty group is the user's own.
Result<Account> find_account(const std::string& user, const std::string& group);

// Permanently switches the calling process to that user and its groups.
Result<> become(const Account& account);

}  // namespace kume::os
