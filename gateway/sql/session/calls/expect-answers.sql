select belay.expect_answers($1)
