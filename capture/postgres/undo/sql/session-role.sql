select session_user as role
