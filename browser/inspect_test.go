package browser

import (
	"flag"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"
)

var gallery = flag.String("gallery", "", "save a picture of every page in this `directory`")

// inspect looks for flaws in light, in dark and on a narrow window.
func (p *tab) inspect(name string) {
	p.t.Helper()
	for _, look := range []string{"light", "dark", "narrow"} {
		if look == "narrow" {
			p.resize(375, 700)
		} else {
			p.prefer(look)
		}
		if found := p.eval(flaws); found != "" {
			p.t.Errorf("%s, %s: %s", name, look, found)
		}
		if *gallery != "" {
			p.save(filepath.Join(*gallery, name+"-"+look+".png"), chromedp.FullScreenshot(100))
		}
	}
	p.resize(1280, 800)
}

func (p *tab) save(path string, picture chromedp.Action[[]byte]) {
	p.t.Helper()
	p.check(os.WriteFile(path, run(p, picture), 0o644))
}

// flaws lists what is wrong with the page's looks: anything that runs off its side,
// a control without a name, and text with less than the contrast that WCAG AA asks.
const flaws = `(() => {
	const found = new Set(), root = document.documentElement;
	if (root.scrollWidth > root.clientWidth) found.add('the page scrolls sideways');
	const paint = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
	const lightness = colours => {
		for (paint.fillStyle of colours) paint.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(v => (v /= 255) <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4);
		return .2126 * r + .7152 * g + .0722 * b + .05;
	};
	const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	for (const e of document.querySelectorAll('body *:not(tbody > :nth-child(n+5) *)')) {
		if (!e.checkVisibility()) continue;
		if (e.matches('a, button, input, select') && !(e.ariaLabel || e.labels?.length || e.textContent)) found.add('no name: ' + e.outerHTML);
		if (![...e.childNodes].some(n => n.data?.trim())) continue;
		const ratio = lightness([getComputedStyle(e).color]) / lightness(behind(e));
		if (Math.max(ratio, 1 / ratio) < 4.5) found.add('faint: ' + e.textContent);
	}
	return [...found].join('; ');
})()`
