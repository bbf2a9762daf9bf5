SELECT time, job || ' ' || impl || ' ' || params AS series, value
FROM v_measurements
WHERE project = 'default' AND unit = 's' AND direction = 'lower' AND in_history
ORDER BY time
