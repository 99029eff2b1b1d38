select belay.describe($1, string_to_array(belay.search_path_for($2), ', ')::name[]) as answers
