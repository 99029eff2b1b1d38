select mark from belay.checkpoint where installation = $1
