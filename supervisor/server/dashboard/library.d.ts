// What the chart library defines, for the type check in scripts/lint.
declare const Chart: any;
