delete from belay_source;
delete from belay_translated;
delete from belay_filled;
delete from belay_step;
delete from belay_rekey;
delete from belay_tie;
delete from belay_plan;
delete from belay_unfinished
