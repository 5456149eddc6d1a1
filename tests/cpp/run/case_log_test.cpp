#include "app/run/case_log.h"

#include <gtest/gtest.h>

#include "app/formats/text_file.h"
#include "app/platform/temporary_folder.h"
#include "app/text/strings.h"

namespace assay::run {

TEST(CaseLog, ASecretIsReplacedWhereverTheStreamIsCut) {
  const platform::TemporaryFolder folder;
  const Redactor redactor({{"PIN", "abcabd"}, {"SHORT", "is"}}, {{"PROXY", "http://me:abcabdxyz@host"}});
  const std::string text = "it is abcabcabd, not abcab";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    CaseLog log(folder.path() / "log", redactor);
    log.add(text.substr(0, cut));
    log.add(text.substr(cut));
    log.close();
    EXPECT_EQ(read_text_file(folder.path() / "log").text, "it is abc<PIN>, not abcab") << cut;
  }
  EXPECT_EQ(redactor.redact("abcabdxyz"), "<PROXY>");
}

TEST(CaseLog, ASecretOfSeveralLinesIsReplacedWholeAndLineByLine) {
  const platform::TemporaryFolder folder;
  const Redactor redactor({{"KEY", "first line\nab\nlast line"}}, {});
  CaseLog log(folder.path() / "log", redactor);
  for (const char letter : std::string("first line\nab\nlast line, or\n  last line\n  first line"))
    log.add({&letter, 1});
  log.close();
  EXPECT_EQ(read_text_file(folder.path() / "log").text, "<KEY>, or\n  <KEY>\n  <KEY>");
}

TEST(CaseLog, NamesThatDifferOnlyInPunctuationOrCaseGetFilesOfTheirOwn) {
  const auto name = [](const char* model) {
    return lowercase(file_name_of({.suite = "file", .model = model}));
  };
  EXPECT_NE(name("a/b.py"), name("a_b.py"));
  EXPECT_NE(name("a.py"), name("A.py"));
  EXPECT_EQ(name("../../c:\\x.py").find_first_of("./\\:"), std::string::npos);
}

TEST(Secrets, OnlyAllowListedValuesStayInACommandLine) {
  const auto recorded =
      recorded_arguments({"--env", "OMP_NUM_THREADS=1", "--env=TRITON_API_KEY=x", "-c", "a=b"});
  EXPECT_EQ(recorded[1], "OMP_NUM_THREADS=1");
  EXPECT_TRUE(recorded[2].starts_with("--env=TRITON_API_KEY=<withheld:"));
  EXPECT_EQ(recorded[4], "a=b");
}

}  // namespace assay::run
