#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "net/json_writer.h"
#include "net/target.h"

namespace kume::net {

inline constexpr const char* kJson = "application/json; charset=utf-8";
inline constexpr const char* kJsonLines = "application/x-ndjson";
inline constexpr const char* kNotHttp = "the request is not valid HTTP, or its head is too large";

// One HTTP request, read in full, and its answer: one call of `answer`, or `begin` and any number of `write`.
class Exchange : public Target {
 public:
  std::string method;  // GET stands for HEAD too
  std::string body;
  int socket = -1;
  bool trusted = false;   // the client may give commands; known once it has been let in
  bool by_token = false;  // it came through `status.listen`, so the socket does not tell who sent it
  // At the limit on connections, this one is then closed last to make room.
  std::function<void()> prioritize;

  virtual std::optional<std::string> header(const std::string& name) const = 0;
  virtual void set_header(const std::string& name, const std::string& value) = 0;
  virtual void answer(int status, const char* type, std::string_view content) = 0;
  virtual void begin(const char* type) = 0;
  // Sends at once, however slowly the client reads. False if it has gone.
  virtual bool write(std::string_view content) = 0;

  bool client_gone() const;
  bool accepts_json_lines() const;
  void refuse(int status, std::string_view why);

 protected:
  ~Exchange() = default;

  // Sets the path and parameters. False if it has refused the request instead.
  bool take_head(std::string_view target, uint64_t content_length);
  bool expects_continue() const;
  void set_common_headers(const char* type);
};

using Handler = std::function<void(Exchange&)>;

}  // namespace kume::net
