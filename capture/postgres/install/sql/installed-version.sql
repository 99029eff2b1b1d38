select version, source_digest as "sourceDigest"
from belay.installation
