// What one run has cost, and how much of a budget is left for it.

/** Sums are whole numbers of units, far finer than the gate's, so that a token's price still adds up. */
const DECIMALS = 18;
const UNITS_IN_A_MILLIONTH = 10n ** BigInt(DECIMALS - 6);
/** The gate refuses a heartbeat that reports more. */
const LARGEST_TOTAL = 10_000_000;

export class Spend {
  #units = 0n;
  /** The last total that the gate answered for. This and the next are in millionths. */
  #reported = 0n;
  /** @type {bigint | null} The total at which a budget will be gone. */
  #ceiling = null;

  /** @param {unknown} [budgetLeft] From a body whose signature may not have been checked. */
  constructor(budgetLeft) {
    this.heard(0n, budgetLeft);
  }

  /** @param {number} amount */
  add(amount) {
    if (typeof amount !== "number") throw new TypeError(`a cost must be a number, not of type ${typeof amount}`);
    if (!(amount >= 0 && amount < Infinity)) throw new RangeError(`a cost must be finite and 0 or more, not ${amount}`);
    const units = this.#units + unitsOf(amount);
    if (units > unitsOf(LARGEST_TOTAL)) throw new RangeError("a run's cost may be at most 10,000,000 in all");
    this.#units = units;
  }

  /** In millionths. */
  get total() {
    return millionthsOf(this.#units);
  }

  get left() {
    return this.#ceiling === null ? null : Math.max(0, Number(this.#ceiling - this.total) / 1e6);
  }

  /** Whether the gate should be told now, and not at the next heartbeat. */
  get isReportDue() {
    return this.left === 0 && this.total > this.#reported;
  }

  /**
   * @param {bigint} reported The total that a request carried.
   * @param {unknown} left What its answer said is left beyond that. Anything but a number means no budget.
   */
  heard(reported, left) {
    this.#reported = reported;
    const isBudget = typeof left === "number" && Number.isFinite(left);
    this.#ceiling = isBudget ? reported + millionthsOf(unitsOf(Math.max(0, left))) : null;
  }
}

/** @param {bigint} total In millionths. */
export function costHeader(total) {
  const decimal = `${total / 1_000_000n}.${String(total % 1_000_000n).padStart(6, "0")}`;
  return total > 0n ? { "x-tidegate-cost": decimal } : undefined;
}

/**
 * It goes by the digits that the number prints as, so 0.1 is exactly a tenth.
 *
 * @param {number} amount
 */
function unitsOf(amount) {
  const [mantissa, exponent] = amount.toExponential().split("e");
  const digits = mantissa.replace(".", "");
  const shift = BigInt(DECIMALS + Number(exponent) - (digits.length - 1));
  return shift >= 0n ? BigInt(digits) * 10n ** shift : BigInt(digits) / 10n ** -shift;
}

/** @param {bigint} units */
function millionthsOf(units) {
  return (units + UNITS_IN_A_MILLIONTH / 2n) / UNITS_IN_A_MILLIONTH;
}
