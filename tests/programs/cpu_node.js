// Uses CPU time in interpreted and compiled code, built-ins, regular expressions and the collector.
"use strict";

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function churnText(round) {
  const rows = Array.from({ length: 3000 }, (_, i) => ({ id: i * round, name: `row ${i}` }));
  const copy = JSON.parse(JSON.stringify(rows));
  copy.sort((a, b) => a.name.localeCompare(b.name));
  return copy.filter((row) => /w \d*7$/.test(row.name)).length;
}

const kept = [];

function keepBuffer() {
  kept.push(Buffer.alloc(1 << 20));
}

function drive(seconds) {
  for (let round = 0; round < 20 || process.cpuUsage().user < seconds * 1e6; round++) {
    fibonacci(27);
    churnText(round);
    if (round < 20) keepBuffer();
  }
}

drive(Number(process.argv[2]));
