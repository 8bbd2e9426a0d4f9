qtune_test(tuner_race SOURCES race.c LIBRARIES qt_measure)
