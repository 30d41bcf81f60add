#include "settings/config_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "settings/setting_table.h"
#include "support/test_server.h"

namespace winnow {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Gives the error, or nothing.
std::string load(std::string_view text, Settings& settings) {
  const test::TemporaryFolder folder;
  settings.config_file = folder.write("winnow.json", text);
  const Status loaded = load_config_file(settings);
  return loaded ? "" : loaded.error().message;
}

TEST(ConfigFile, ReadsTheSameAsWindowsSavesIt) {
  for (const char* text :
       {"{\"port\": 7000, // why\n \"maxmemory\": \"1gb\", /* and */ \"bf-error-rate\": 1e-3}",
        "\xef\xbb\xbf\r\n{\r\n\"Port\": \"7000\",\r\n\r\n\"MAXMEMORY\": \"1GB\", // why\r\n"
        "\"bf-error-rate\": \"0.001\"\r\n}\r\n"}) {
    Settings settings;
    EXPECT_EQ(load(text, settings), "");
    EXPECT_EQ(settings.port, 7000U);
    EXPECT_EQ(settings.max_memory_bytes, Settings::kGiB);
    EXPECT_EQ(settings.bloom_error, 0.001);
  }
}

TEST(ConfigFile, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"prot": 1})", "'prot': no such setting; did you mean 'port'?"},
      {R"({"Max_Memory": 1})", "did you mean 'maxmemory'?"},
      {R"({"colour": 1})", "--help lists them"},
      {R"({"port": 70000})", "'port': argument must be between 0 and 65535"},
      {R"({"port": 1, "PORT": 2})", "'port' is set twice"},
      {R"({"port": true})", "must be a string or a number"},
      {R"({"maxmemory": "lots"})", "'maxmemory': argument must be a memory value"},
      {R"({"instances": [1]})", "list of commands"},
      {"{\n\"port\": 1,\n}", "line 3"},
      {"[]", "one JSON object"},
      {"", "unexpected end of input"},
      {std::string("\xff\xfe{\0}\0", 6), "UTF-16"},
      {"{\"port\":" + std::string(200000, '[') + std::string(200000, ']') + "}", "'port'"},
  };
  for (const auto& [text, complaint] : cases) {
    Settings settings;
    EXPECT_THAT(load(text, settings),
                testing::AllOf(HasSubstr(complaint), HasSubstr("winnow.json")));
  }
}

TEST(ConfigFile, AnErrorDoesNotRepeatAPassword) {
  Settings settings;
  EXPECT_THAT(load("{\"requirepass\": \"hunter2\n}", settings),
              testing::AllOf(HasSubstr("parse error"), Not(HasSubstr("hunter2"))));
}

TEST(ConfigFile, RewriteChangesOnlyWhatWasSet) {
  const test::TemporaryFolder folder;
  test::TestServer server;
  test::TestClient client(server);
  server.settings().requirepass.set("from a flag");
  server.settings().config_file =
      folder.write("winnow.json",
                   "// \"maxmemory\": 1\n{\n  \"bind\": \"maxmemory\",\n  \"MaxMemory\" /* : */ : "
                   "\"1gb\" // kept\n}\n");
  EXPECT_EQ(client("CONFIG SET maxmemory 2kb bf-error-rate 0.001"), "+OK\r\n");
  EXPECT_EQ(client("CONFIG REWRITE"), "+OK\r\n");
  EXPECT_EQ(*read_text_file(server.settings().config_file),
            "// \"maxmemory\": 1\n{\n  \"bf-error-rate\": \"0.001\",\n  \"bind\": \"maxmemory\",\n"
            "  \"MaxMemory\" /* : */ : 2048 // kept\n}\n");
}

TEST(Settings, ConfigSetChangesAllOrNone) {
  test::TestServer server;
  test::TestClient client(server);
  EXPECT_THAT(client("CONFIG SET maxclients 5 maxmemory lots"), HasSubstr("'maxmemory'"));
  EXPECT_THAT(client("CONFIG SET maxclients 5 port 1"), HasSubstr("immutable"));
  EXPECT_EQ(server.settings().max_clients, 10000U);
}

TEST(Settings, AnExposedServerKeepsItsPassword) {
  test::TestServer server;
  test::TestClient client(server);
  server.settings().requirepass.set("secret");
  server.settings().is_exposed = true;
  EXPECT_THAT(client({"CONFIG", "SET", "requirepass", ""}), StartsWith("-ERR"));
  EXPECT_TRUE(server.settings().requirepass.matches("secret"));
}

TEST(Settings, EachParsesWhatItShows) {
  Settings settings;
  for (const Setting& setting : setting_table()) {
    EXPECT_TRUE(setting.parse(setting.show(settings), settings)) << setting.name;
  }
}

}  // namespace
}  // namespace winnow
