/** The admin server serves uplot's own module under this name. */
import uPlot from "uplot";

export default uPlot;
