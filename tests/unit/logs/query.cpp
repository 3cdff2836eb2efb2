#include "fixture.h"
#include "logs/directory.h"
#include "logs/framing.h"
#include "logs/parse.h"
#include "logs/text.h"

using namespace kume;
using namespace kume::logs;
using namespace kume::logs::test;
using namespace std::literals;
using config::LogFormat;

namespace {

const WallTime kStart = WallClock::from_time_t(1'798'872'923);  // 2027-01-02 06:55:23 UTC

std::string stored(const std::string& service, int second, std::string_view text,
                   LogFormat format = LogFormat::text, int slot = 0) {
  std::string out;
  const Record origin{kStart + std::chrono::seconds(second), service, slot, 3070 + slot, Stream::out};
  frame(file_framing(origin, format), text, out);
  return out;
}

Lines numbers(int from, int to, int step = 1) {
  Lines made;
  for (int number = from; number < to; number += step) made.push_back(std::to_string(number));
  return made;
}

uint64_t bytes_read() { return std::stoull(read_file("/proc/self/io")->substr("rchar: "s.size())); }

}  // namespace

TEST_CASE("any bytes become harmless text") {
  CHECK(terminal_safe("ğüş\t😀 \\ \"") == "ğüş\t😀 \\ \"");
  CHECK(terminal_safe("\x1b[2J\r\n\x7f\0"s) == R"(\x1b[2J\x0d\x0a\x7f\x00)");
  CHECK(terminal_safe("\xc2\x9b \x9b") == R"(\xc2\x9b \x9b)");
  CHECK(valid_utf8("\n\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82") ==
        "\n"s + R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)");
  CHECK(whole_characters("a😀", 4) == 1);

  for (int byte = 0; byte < 256; ++byte) {
    for (const size_t place : {0, 15, 16, 39}) {
      std::string text(40, 'a');
      text[place] = static_cast<char>(byte);
      if (byte == '\n') continue;
      std::string line = stored("web", 0, text, LogFormat::json);
      line.pop_back();
      REQUIRE(terminal_safe(line) == line);
      REQUIRE(parse_line("web", line).text == valid_utf8(text));
    }
  }
}

TEST_CASE("the formats are as documented") {
  CHECK(stored("a.1", 0, "hi\r\n\n") ==
        "2027-01-02T06:55:23.000000Z a.1.0[3070] out: hi\n2027-01-02T06:55:23.000000Z a.1.0[3070] out: \n");
  CHECK(stored("web", 0, "\"hi\"", LogFormat::json) ==
        R"({"time":"2027-01-02T06:55:23.000000Z","service":"web","slot":0,"pid":3070,"stream":"out",)"
        R"("text":"\"hi\""})"
        "\n");
  CHECK(stored("web", 0, "\x1b\xff\r", LogFormat::raw) == "\x1b\xff\r\n");

  const Record record = parse_line("a.1", "2027-01-02T06:55:23.000000Z a.1.2[30] err: x: y");
  CHECK(render_json(record) == R"({"time":"2027-01-02T06:55:23.000000Z","service":"a.1","slot":2,"pid":30,)"
                               R"("stream":"err","text":"x: y"})");
  CHECK(render_text(parse_line("web", "\x1b[2J"), false) == R"(web: \x1b[2J)");
}

TEST_CASE("an event survives its JSON") {
  const std::string json =
      to_json({kStart + 5us, Level::error, EventKind::crash, "web", 1, std::nullopt, "a\n\"b\""});
  const auto event = parse_event(json);
  REQUIRE(event);
  CHECK(event->text == "a\n\"b\"");
  CHECK(render_json(*event) == json);
  for (const char* bad : {"", "[]", "{", R"({"time":1})"}) CHECK(!parse_event(bad));
}

TEST_CASE("an event of a kind that only another version writes is still shown") {
  const std::string json =
      R"({"time":"2027-01-02T06:55:23.000000Z","level":"info","kind":"novel","service":"web",)"
      R"("slot":null,"pid":null,"message":"hello"})";
  CHECK(render_json(parse_line("", json)) == json);
}

TEST_CASE("queries cross rotated files and changes of format") {
  const Scratch scratch;
  for (int number = 0; number < 4000; ++number) {
    const int rotation = std::array{5, 2, 1, 0}[number / 1000];  // someone has deleted two files
    const auto format = number / 700 % 2 == 0 ? LogFormat::text : LogFormat::json;
    scratch.append(log_name("web", rotation),
                   stored("web", number, std::to_string(number), format, number % 2));
  }
  scratch.append("web.log", "2027-01-02T0");
  const std::vector<Log> logs = {{scratch.dir, "web"}, {scratch.dir, "absent"}};

  CHECK(texts({.logs = logs}) == numbers(0, 4000));
  for (const int last : {0, 1, 1000, 1001, 3999, 5000}) {
    CHECK(texts({.logs = logs, .last = last}) == numbers(std::max(0, 4000 - last), 4000));
  }
  for (const int since : {-5, 0, 1, 999, 1000, 2345, 3999, 4000}) {
    CHECK(texts({.logs = logs, .since = kStart + 1s * since}) == numbers(std::max(0, since), 4000));
  }
  CHECK(texts({.logs = logs, .last = 10, .since = kStart + 3998s}) == numbers(3998, 4000));
  CHECK(texts({.logs = logs, .last = 2, .grep = "999"}) == Lines{"2999", "3999"});
  CHECK(texts({.logs = logs, .grep = "^(7|12)$"}) == Lines{"7", "12"});
  CHECK(texts({.logs = logs, .grep = "web"}).empty());
  CHECK(texts({.logs = logs, .worker = 1}) == numbers(1, 4000, 2));
  CHECK(texts({.logs = logs, .last = 2, .worker = 3070}) == numbers(3996, 4000, 2));
  CHECK(!Reader::open({.logs = logs, .grep = "("}));
  CHECK(logged_services(scratch.dir) == Lines{"web"});
}

TEST_CASE("services merge by time, and events filter by service") {
  const Scratch scratch;
  for (int number = 0; number < 30; ++number) {
    const std::string service = number % 3 == 0 ? "a" : "b";
    scratch.append(log_name(service), stored(service, number, std::to_string(number)));
    scratch.append(log_name(""),
                   to_json({kStart, {}, EventKind::start, service, {}, {}, std::to_string(number)}) + "\n");
  }
  const std::vector<Log> logs = {{scratch.dir, "a"}, {scratch.dir, "b"}};
  CHECK(texts({.logs = logs}) == numbers(0, 30));
  CHECK(texts({.logs = logs, .last = 7}) == numbers(23, 30));
  CHECK(texts({.logs = {{scratch.dir, ""}}, .last = 2, .services = {"a*"}}) == Lines{"24", "27"});
}

TEST_CASE("a raw log gives its lines, and refuses what it cannot know") {
  const Scratch scratch;
  scratch.append("web.log", "one\n\n{\"time\":\"x\"}\n");
  const std::vector<Log> logs = {{scratch.dir, "web"}};
  CHECK(texts({.logs = logs, .last = 3}) == Lines{"one", "", "{\"time\":\"x\"}"});
  CHECK(!Reader::open({.logs = logs, .since = kStart}));
  CHECK(!Reader::open({.logs = logs, .worker = 0}));
}

TEST_CASE("a raw log among others is skipped with a note, and can still be followed") {
  const Scratch scratch;
  scratch.append("raw.log", "old\n");
  scratch.append("web.log", stored("web", 1, "one") + "a line from another program\n");
  const std::vector<Log> logs = {{scratch.dir, "raw"}, {scratch.dir, "web"}};
  const Lines expected{"skipped: the log of raw is in the raw format, which records neither time nor worker",
                       "one"};
  CHECK(texts({.logs = logs, .last = 5, .worker = 3070}) == expected);
  const auto follower = open_reader({.logs = logs, .since = kStart, .follow = true});
  CHECK(texts(*follower) == expected);
  scratch.append("raw.log", "new\n");
  CHECK(texts(*follower) == Lines{"new"});
}

TEST_CASE("a pattern matches characters, not bytes") {
  const Scratch scratch;
  scratch.append("web.log", "Ayşe\ndağ\n\xff Ali\n");
  const std::vector<Log> logs = {{scratch.dir, "web"}};
  CHECK(texts({.logs = logs, .grep = "Ay.e"}) == Lines{"Ayşe"});
  CHECK(texts({.logs = logs, .grep = "[şç]"}) == Lines{"Ayşe"});
  CHECK(texts({.logs = logs, .grep = "^[[:alpha:]]{3}$"}) == Lines{"dağ"});
  CHECK(texts({.logs = logs, .grep = "Al+i"}) == Lines{"\xff Ali"});
  CHECK(texts({.logs = logs, .grep = "Veli|ağ|şe"}) == Lines{"Ayşe", "dağ"});
}

TEST_CASE("a search for a rare word finds it wherever the blocks end") {
  const Scratch scratch;
  Lines rare;
  int number = 0;
  for (const char* file : {"web.log.1", "web.log"}) {
    std::string content;
    for (int gap = 0; gap < 400; ++gap) {
      for (int count = 0; count < gap % 50 * 7; ++count) content += std::string(++number % 701, 'x') + "\n";
      rare.push_back(fmt::format("{}needle {}", std::string(gap * 37, 'y'), gap));
      content += rare.back() + "\n";
    }
    scratch.append(file, content);
  }
  scratch.append("web.log", "x\nx\nnee");
  const std::vector<Log> logs = {{scratch.dir, "web"}};
  CHECK(texts({.logs = logs, .grep = "absent|needle"}) == rare);
  CHECK(texts({.logs = logs, .last = 799, .grep = "needle"}) == Lines(rare.begin() + 1, rare.end()));

  const auto ended = open_reader({.logs = logs, .grep = "needle!"});
  const auto following = open_reader({.logs = logs, .grep = "needle!", .follow = true});
  CHECK(texts(*following).empty());
  scratch.append("web.log", "dle!\n");
  CHECK(texts(*following) == Lines{"needle!"});
  CHECK(texts(*ended).empty());
}

TEST_CASE("the last lines and a recent time are found without reading the rest") {
  const Scratch scratch;
  std::string content;
  for (int number = 0; number < 100'000; ++number) content += stored("web", number, std::to_string(number));
  scratch.append("web.log", content);
  const uint64_t before = bytes_read();
  CHECK(texts({.logs = {{scratch.dir, "web"}}, .last = 20}) == numbers(99'980, 100'000));
  CHECK(texts({.logs = {{scratch.dir, "web"}}, .since = kStart + 99'980s}) == numbers(99'980, 100'000));
  CHECK(bytes_read() - before < content.size() / 20);
}

TEST_CASE("a follower goes across whatever happens to the file") {
  const Scratch scratch;
  const auto reader = open_reader({.logs = {{scratch.dir, "web"}}, .last = 10, .follow = true});
  CHECK(texts(*reader).empty());
  scratch.append("web.log", "1\n2");
  CHECK(texts(*reader) == Lines{"1"});

  scratch.append("web.log", "\n");
  scratch.rename("web.log", "web.log.2");
  scratch.append("web.log.1", "3\n");
  scratch.append("web.log", "4\n");
  CHECK(texts(*reader) == numbers(2, 5));

  scratch.append("web.log", "5\n");
  scratch.rename("web.log", "elsewhere");
  CHECK(texts(*reader) == Lines{"5"});
  scratch.append("web.log", "six\n");
  CHECK(texts(*reader) == Lines{"six"});

  REQUIRE(::truncate(scratch.path("web.log").c_str(), 0) == 0);
  scratch.append("web.log", "7\n");
  CHECK(texts(*reader) == Lines{"7"});

  REQUIRE(::unlink(scratch.path("web.log").c_str()) == 0);
  scratch.append("web.log", "8\n");
  CHECK(texts(*reader) == Lines{"8"});
}

TEST_CASE("times are read as people write them") {
  ::setenv("TZ", "TRT-3", 1);
  ::tzset();
  const auto ago = [](std::string_view text) { return seconds(kStart - *parse_since(text, kStart)); };
  CHECK(ago("10m") == 600);
  CHECK(ago("09:55") == 23);
  CHECK(ago("09:55:24") == 86399);
  CHECK(ago("2027-01-02") == 9 * 3600 + 55 * 60 + 23);
  CHECK(ago("2027-01-02 09:55:22.5") == 0.5);
  CHECK(ago("2027-01-02T06:55:20Z") == 3);
  CHECK(ago("2027-01-02T01:55:20-05:00") == 3);
  for (const char* bad : {"", "soon", "2027-02-30", "25:00", "9999-01-01", "2027-01-02 x"}) {
    CHECK(!parse_since(bad, kStart));
  }
}
