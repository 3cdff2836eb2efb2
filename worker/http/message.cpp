#include "http/message.h"

#include <charconv>
#include <ctime>

namespace kume::http {
namespace {

std::string_view reason(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 201:
      return "Created";
    case 400:
      return "Bad Request";
    case 401:
      return "Unauthorized";
    case 403:
      return "Forbidden";
    case 404:
      return "Not Found";
    case 405:
      return "Method Not Allowed";
    case 408:
      return "Request Timeout";
    case 409:
      return "Conflict";
    case 413:
      return "Content Too Large";
    case 414:
      return "URI Too Long";
    case 417:
      return "Expectation Failed";
    case 429:
      return "Too Many Requests";
    case 431:
      return "Request Header Fields Too Large";
    case 500:
      return "Internal Server Error";
    case 501:
      return "Not Implemented";
    case 503:
      return "Service Unavailable";
    case 505:
      return "HTTP Version Not Supported";
    default:
      return "";
  }
}

// From the status line to the name of Content-Length: the same for a second at a time.
std::string_view head_start(int status) {
  thread_local struct {
    time_t time = 0;
    int status = 0;
    std::string text;
  } last;
  const time_t now = ::time(nullptr);
  if (now == last.time && status == last.status) return last.text;
  tm parts{};
  char date[40];
  ::strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", ::gmtime_r(&now, &parts));
  last = {now, status,
          "HTTP/1.1 " + std::to_string(status) + " " + std::string(reason(status)) + "\r\nDate: " + date +
              "\r\nContent-Type: application/json; charset=utf-8\r\nContent-Length: "};
  return last.text;
}

}  // namespace

void serialize(const Response& response, const Request& request, bool close, std::string& out) {
  char length[20];
  out += head_start(response.status);
  out.append(length, std::to_chars(length, std::end(length), response.json.size()).ptr - length);
  out += "\r\n";
  out += response.fields;
  if (close) {
    out += "Connection: close\r\n";
  } else if (request.http_1_0) {
    out += "Connection: keep-alive\r\n";
  }
  out += "\r\n";
  if (request.method != std::string_view("HEAD")) out += response.json;
}

std::string failure_json(std::string_view code) { return R"({"hata":")" + std::string(code) + "\"}"; }

}  // namespace kume::http
