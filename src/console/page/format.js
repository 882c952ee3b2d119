// Numbers as people read them. One that is not known is a dash.

const DASH = '–';

export function number(value) {
  if (!Number.isFinite(value)) {
    return DASH;
  }
  return value.toLocaleString('en', {maximumFractionDigits: value < 10 ? 1 : 0});
}

export function duration(ms) {
  if (!Number.isFinite(ms)) {
    return DASH;
  }
  const units = [[86400000, 'd'], [3600000, 'h'], [60000, 'min'], [1000, 's']];
  const [size, unit] = units.find(([least]) => ms >= least) || [1, 'ms'];
  return `${number(ms / size)} ${unit}`;
}

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

export const clock = ms => new Date(ms).toLocaleTimeString('en-GB');
