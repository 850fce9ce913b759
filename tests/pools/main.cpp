#include <gtest/gtest.h>

#include "tests/pools/partner.h"

// NOLINTNEXTLINE(bugprone-exception-escape): a partner that throws should die loudly
int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == forebay::test::kPartnerFlag)
    return forebay::test::RunAsPartner(argv[2]);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  return testing::UnitTest::GetInstance()->test_to_run_count() > 0 ? status : 1;
}
