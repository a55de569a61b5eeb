// Times as a player shows them.

export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** null for an empty field. */
export function seconds(text) {
  if (!text.trim()) return null;
  if (!/^\d+(:[0-5]\d){0,2}([.,]\d+)?$/.test(text.trim())) throw new Error(`“${text}” is not a time such as 1:04:10, 4:10 or 250.`);
  return text.replace(",", ".").split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
}
