select belay.pack(belay.weigh_losses(belay.unpack($1)))
