#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "keeper/channel.h"
#include "keeper/records.h"
#include "logs/capture.h"

namespace kume::keeper {

// The keeper's records, and the log capture that follows from them.
class RecordStore {
 public:
  const Records& records() const { return records_; }

  // A put, an erase or a commit.
  void apply(Message message);
  // Begins to read the pipes. No other keeper may be doing so.
  Result<> start_capture(EventLoop& loop);
  logs::Capture* capture() { return capture_.get(); }

  std::vector<Process> processes() const;
  void update(const std::string& key, std::string value);

 private:
  void erase(const std::string& key);
  void follow(const std::string& key);

  Records records_;
  std::vector<Message> uncommitted_;
  std::set<uint32_t> attached_;
  std::unique_ptr<logs::Capture> capture_;
};

}  // namespace kume::keeper
