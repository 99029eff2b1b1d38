select belay.describe($1, belay.schemas_on(belay.search_path_for($2))) as answers
