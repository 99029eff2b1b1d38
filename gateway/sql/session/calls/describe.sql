select belay.describe_packed($1)
